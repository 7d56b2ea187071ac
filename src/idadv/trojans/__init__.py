"""Known bugs to plant in a model: triggers, the suites that define them, and poisoned sets."""
