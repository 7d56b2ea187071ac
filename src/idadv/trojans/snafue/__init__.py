"""SNAFUE on any model: natural patches that make it take one class for another."""
