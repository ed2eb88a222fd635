"""The public data sets, and the demo."""
