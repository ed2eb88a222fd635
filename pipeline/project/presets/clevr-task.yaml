# Small networks for the compositional task that `python -m benchmarks.clevr_task` makes.
ocr:
  engine: none
model:
  network: ramen
  max_objects: 15
  classifier:
    width: 256
    dropout_scale: 0.1
    softmax: true
    random_words: true
    spatial_grid: 2
    unit_appearance: false
    glimpses: 2
    edge_rate: 0.02
    reasoning_steps: 4
train:
  optimiser: adam
  lr: 1.0e-3
  batch_size: 128
  steps: 6000
  clip: 1
  schedule: linear
  warmup: 200
  validate_every: 1000
evaluate:
  metric: exact
  batch_size: 256
