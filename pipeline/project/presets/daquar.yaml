# A half-width RAMEN for DAQUAR, or any few thousand questions about indoor photos. It trains on a CPU.
ocr:
  engine: none
regions:
  max_objects: 36
model:
  network: ramen
  answers_min_count: 2
  classifier:
    width: 512
    softmax: true
    spatial_grid: 2
    unit_appearance: false
    appearance_dropout: 0.5
    question_dropout: 0.2
    glimpses: 2
    edge_rate: 0.02
    reasoning_steps: 4
train:
  optimiser: adamax
  lr: 2.0e-3
  batch_size: 64
  epochs: 6
  val_share: 0.02
  validate_every: end # so few questions would choose among checkpoints by chance
  clip: 5
  schedule: linear
  warmup: 100
  average: 0.99
evaluate:
  metric: exact
