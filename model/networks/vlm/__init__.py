"""The ready model: SmolVLM's text decoder over the OCR's words and a few tiles."""
