"""Two uniform cubes and an MLP: the search with no renderer."""
