"""Find where a vision model fails inside its own training distribution."""
