"""Results by content, and their pruning."""
