# The paper's M4C on ST-VQA, with a tenth of the images for validation. Unpack it in the folder `downloads`.
extends: [paper, paper-features]
data:
  name: stvqa
  source: downloads
ocr:
  engine: easy
evaluate:
  metric: exact
