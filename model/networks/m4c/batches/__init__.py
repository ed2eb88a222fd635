"""From questions and records to the packed batch that M4C reads."""
