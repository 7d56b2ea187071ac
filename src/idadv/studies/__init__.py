"""What compares several models or searches: studies, transfer and repairs."""
