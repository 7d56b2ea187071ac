"""The pictures that triggers, their decoys and their backgrounds are made of."""
