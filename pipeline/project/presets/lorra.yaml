# LoRRA on TextVQA, with its published optimiser and schedule.
extends: [textvqa]
regions:
  grid: 14
model:
  network: lorra
  max_question: 14
  answers_min_count: 2
  glove_url: https://huggingface.co/stanfordnlp/glove/resolve/main/glove.6B.zip
train:
  optimiser: adamax
  lr: 0.01
  milestones: [14000]
  decay: 0.01
