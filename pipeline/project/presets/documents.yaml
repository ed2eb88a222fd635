# Receipts, forms and other documents: their words and boxes say all, so no detector runs.
regions:
  detector: none
