# Drawn signs and labels, and a model that two cores train on them in two minutes.
data:
  name: demo
model:
  max_objects: 4
  max_ocr: 50
  m4c:
    steps: 12
    as_printed: false # its answers mix the vocabulary with copies, as the paper's do
    joint_layers: 2
    pretrained_rate: 1.0
train:
  epochs: 8
