"""Classifiers: architectures, training, checkpoints and users' own models."""
