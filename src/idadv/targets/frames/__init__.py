"""The frames of real videos."""
