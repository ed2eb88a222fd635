# RAMEN on TDIUC.
extends: [vqa1]
data:
  name: tdiuc
model:
  answers: 1480
evaluate:
  metric: tdiuc
