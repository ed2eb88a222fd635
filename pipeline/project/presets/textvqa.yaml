# The paper's M4C on TextVQA. EasyOCR stands in for Rosetta; data.rosetta takes Rosetta's published words.
extends: [paper, paper-features]
data:
  name: textvqa
ocr:
  engine: easy
