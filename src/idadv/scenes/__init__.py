"""Meshes, built-in shapes, and the distributions of cameras and lights."""
