"""`serve`: a page on which to ask about a photo."""

LOOPBACK = ("127.0.0.1", "localhost", "::1")
