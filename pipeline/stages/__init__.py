"""What is computed for one image."""
