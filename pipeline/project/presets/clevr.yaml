# RAMEN on CLEVR. The paper's detector was trained on CLEVR: make one with `train-detector`, and name it in regions.file.
extends: [vqa1]
data:
  name: clevr
regions:
  max_objects: 15
model:
  max_question: 45
  max_objects: 15
  answers: 28
evaluate:
  metric: exact
