# The default recipe on TextVQA's words alone, with the largest encoder that two cores train within an hour.
data:
  name: textvqa
  photos: false
regions:
  detector: none
words:
  vectors: none
model:
  max_ocr: 50
  m4c:
    steps: 12
    uncut: false
    as_printed: false
    encoder: google-bert/bert-base-uncased
    joint_layers: 12
    pretrained_rate: 0.14
    fasttext: false # these two add nothing to the encoder's own word pieces
    phoc: false
    correct_without_confidence: true # Rosetta's words come with no confidences
train:
  epochs: 2.4
  batch_size: 64
  val_share: 0.01
  validate_every: end # so few questions would choose among checkpoints by chance
