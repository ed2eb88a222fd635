# RAMEN on VQAv2.
extends: [vqa1]
data:
  name: vqa2
model:
  answers: 3129
  classifier:
    question_dropout: 0.5
