"""The most that one image file may hold."""

MAX_PAGES = 500
MAX_PIXELS = 150_000_000  # a page
MAX_WORDS = 10_000  # a page
MAX_DOCUMENT_WORDS = 300_000
