"""What the engine can attack: rendered scenes, and any function on a support."""
