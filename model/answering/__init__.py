"""`Model`, `ask` and `predict`: answers about new images."""
