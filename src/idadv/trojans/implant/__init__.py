"""Plant a suite of trojans in a model, and measure whether each took."""
