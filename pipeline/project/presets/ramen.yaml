# RAMEN, with its published optimiser and schedule. The paper stops early, but does not say after how long.
ocr:
  engine: none
model:
  network: ramen
train:
  optimiser: adamax
  lr: 1.0e-3
  batch_size: 64
  epochs: 25
  clip: 50
  schedule: table
  warmup: 0
  epoch_factors: [0.25, 0.5, 0.75, 1, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.125, 0.125, 3.125e-2, 3.125e-2, 7.8125e-3,
                  7.8125e-3, 1.9531e-3, 1.9531e-3, 4.8828e-4, 4.8828e-4, 1.2207e-4, 1.2207e-4, 3.0518e-5, 3.0518e-5,
                  7.6294e-6]
  patience: 5
  average: 0
