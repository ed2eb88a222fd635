# The paper's best row: TextVQA, with ST-VQA's training questions added. Unpack ST-VQA in the folder `downloads`.
extends: [textvqa]
data:
  name: textvqa-stvqa
  source: downloads
