# MAC, with its published optimiser. The rate is constant: MAC's own code halves it when the loss stalls.
ocr:
  engine: none
model:
  network: mac
train:
  optimiser: adam
  lr: 1.0e-4
  batch_size: 64
  epochs: 25
  clip: 8
  schedule: table
  warmup: 0
  epoch_factors: [1]
  patience: 0
  average: 0.999
