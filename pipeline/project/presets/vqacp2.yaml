# RAMEN on VQA-CPv2.
extends: [vqa2]
data:
  name: vqacp2
model:
  answers: 3000
