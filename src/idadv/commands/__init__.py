"""Each command parses, calls one function of the API, and prints. That function is imported only when called."""
