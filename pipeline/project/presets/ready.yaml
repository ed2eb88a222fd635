# The ready model, which needs no training: the OCR's words and a few image tiles, and no other features.
regions:
  detector: none
words:
  vectors: none
tiles:
  store: true
model:
  network: ready
