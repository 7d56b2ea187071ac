"""Each command parses, calls one workflow, and prints. Workflows are imported only when called."""
