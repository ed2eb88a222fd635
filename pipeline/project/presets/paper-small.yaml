# The paper's recipe at a size that two cores train in minutes.
extends: [paper]
model:
  m4c:
    encoder: sentence-transformers/all-MiniLM-L6-v2
    question_layers: 2
    joint_layers: 2
    width: 256
    heads: 4
    train_word_table: false
train:
  steps: 3000
  batch_size: 64
  lr: 1.0e-3
  warmup: 200
  milestones: [2200, 2700]
  validate_every: 500
