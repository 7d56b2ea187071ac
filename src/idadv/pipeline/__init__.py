"""Render, train and evaluate; and find the model and the scenes that a command means."""
