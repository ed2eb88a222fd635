"""The model folder, its card, and MMF's checkpoints."""
