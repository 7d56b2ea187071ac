"""Labelled 8-bit images on disk."""
