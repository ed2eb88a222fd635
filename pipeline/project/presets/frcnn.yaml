# EasyOCR and the Visual Genome Faster R-CNN's fc6, on any folder of images.
ocr:
  engine: easy
regions:
  detector: frcnn
