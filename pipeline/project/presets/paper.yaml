# The M4C paper's model and training, as MMF runs them.
model:
  max_question: 20
  max_objects: 100
  max_ocr: 50
  answers_min_count: 1
  m4c:
    encoder: google-bert/bert-base-uncased
    question_layers: 3
    joint_from: scratch
    joint_layers: 4
    attention_dropout: 0.1
    pretrained_rate: 0.1
    train_word_table: true
    standardise: false
    steps: 12
    uncut: false
    word_pieces: 0
    corrections: false
    follow_order: false
    loss: sigmoid
train:
  steps: 24000
  batch_size: 128
  optimiser: adam
  lr: 1.0e-4
  clip: 0.25
  schedule: steps
  warmup: 1000
  milestones: [14000, 19000]
  average: 0
  validate_every: 1000
