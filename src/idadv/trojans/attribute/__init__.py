"""Score attribution methods against the masks of planted triggers."""
