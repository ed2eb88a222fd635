"""The training loop, and the commands that run it."""
