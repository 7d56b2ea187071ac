"""Adversarial corruptions that no defence was trained on: the attacks of ImageNet-UA (Kaufmann et al.)."""
