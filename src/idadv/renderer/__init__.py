"""Scenes to images: the batched kernel, the stock reference, and the choice between them."""
