# RAMEN on C-VQA.
extends: [vqa1]
data:
  name: cvqa
model:
  answers: 1000
