# RAMEN on CLEVR-CoGenT, trained and scored on condition A.
extends: [clevr]
data:
  name: clevr-cogent-a
