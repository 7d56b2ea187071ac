"""Rendered scenes, searched over their cameras and lights."""
