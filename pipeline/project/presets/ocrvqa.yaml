# The paper's M4C on OCR-VQA. Put its dataset.json in the folder `downloads`; the covers are fetched.
extends: [paper, paper-features]
data:
  name: ocrvqa
  source: downloads
ocr:
  engine: easy
model:
  answers: 82
train:
  steps: 48000
  milestones: [28000, 38000]
evaluate:
  metric: exact
