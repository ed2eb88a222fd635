# Drawn signs and labels, and a model that two cores train on them in two minutes.
data:
  name: demo
model:
  max_objects: 4
  max_ocr: 50
  m4c:
    steps: 12
    joint_layers: 2
    pretrained_rate: 1.0
train:
  epochs: 8
