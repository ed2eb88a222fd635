# The M4C paper's features: fc6 of the Visual Genome X-101 Faster R-CNN (670 MB), and wiki.en.bin (8.5 GB).
regions:
  detector: frcnn
  weights: visual-genome
  max_objects: 100
words:
  vectors: wiki.en
