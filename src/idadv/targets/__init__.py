"""What the engine can attack, a folder for each kind, and the job, page and replay that all kinds share."""
