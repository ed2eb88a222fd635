# Drawn signs and labels, and a model that two cores train on them in two minutes.
data:
  name: demo
model:
  max_objects: 4
  m4c:
    joint_layers: 2
    pretrained_rate: 1.0
train:
  epochs: 8
