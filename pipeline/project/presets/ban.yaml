# BAN, with its published optimiser and schedule.
ocr:
  engine: none
model:
  network: ban
train:
  optimiser: adamax
  lr: 1.0e-3
  batch_size: 256
  epochs: 13
  clip: 0.25
  schedule: table
  warmup: 0
  epoch_factors: [0.5, 1, 1.5, 2, 2, 2, 2, 2, 2, 2, 0.5, 0.5, 0.125]
  patience: 0
  average: 0
