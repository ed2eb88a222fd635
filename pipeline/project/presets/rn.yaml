# The Relation Network, trained as RAMEN is.
extends: [ramen]
model:
  network: rn
