# QCG, with its published optimiser and schedule. Its gradient is not clipped.
ocr:
  engine: none
model:
  network: qcg
train:
  optimiser: adam
  lr: 1.0e-4
  batch_size: 64
  epochs: 40
  clip: none
  schedule: table
  warmup: 0
  epoch_factors: [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0.5]
  patience: 0
  average: 0
