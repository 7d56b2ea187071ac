"""Where a model fails: its error rate over named parameters, and rules in words."""
