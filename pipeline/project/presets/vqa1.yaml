# RAMEN on VQAv1. The other general VQA data sets' presets start from this one.
extends: [ramen]
data:
  name: vqa1
regions:
  detector: frcnn
  max_objects: 36
model:
  max_question: 14
  max_objects: 36
  answers: 2185
  answers_min_count: 1
  glove_url: https://huggingface.co/stanfordnlp/glove/resolve/main/glove.6B.zip
evaluate:
  metric: vqa
