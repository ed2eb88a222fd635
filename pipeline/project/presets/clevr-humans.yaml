# RAMEN on CLEVR-Humans, fine-tuned from a model of the `clevr` preset. Copy that model's folder to `clevr-model`.
extends: [clevr]
data:
  name: clevr-humans
train:
  start_from: clevr-model
