# What inference needs for the Visual Genome R-CNNs of "In Defense of Grid Features" (Jiang et al. 2020):
# a dilated last stage, one-cell pooling and two fully connected layers.
VERSION: 2
INPUT: {MIN_SIZE_TEST: 600, MAX_SIZE_TEST: 1000}
MODEL:
  RESNETS: {DEPTH: 50, RES5_DILATION: 2, OUT_FEATURES: [res5]}
  RPN: {IN_FEATURES: [res5]}
  ROI_HEADS: {NAME: StandardROIHeads, IN_FEATURES: [res5], NUM_CLASSES: 1600}
  ROI_BOX_HEAD: {NAME: FastRCNNConvFCHead, POOLER_RESOLUTION: 1, POOLER_SAMPLING_RATIO: 2, NUM_FC: 2}
