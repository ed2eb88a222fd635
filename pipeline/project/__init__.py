"""A user's project: `init`, its default paths, DVC and the presets."""
