# RAMEN on CLEVR-CoGenT, trained on condition A and scored on condition B.
extends: [clevr]
data:
  name: clevr-cogent-b
