"""`serve`: a page on which to ask about a photo."""
