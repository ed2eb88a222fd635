# UpDn, with its published optimiser and schedule.
ocr:
  engine: none
model:
  network: updn
train:
  optimiser: adamax
  lr: 2.0e-3
  batch_size: 512
  epochs: 30
  clip: 0.25
  schedule: table
  warmup: 0
  epoch_factors: [1]
  patience: 0
  average: 0
