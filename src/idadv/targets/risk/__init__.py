"""How likely a failure is: by plain sampling, or by splitting where failures are rare."""
