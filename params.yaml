# The images and questions.
data:
  # What `prepare` makes: demo, textvqa, textvqa-stvqa, stvqa, ocrvqa, vqa1, vqa2, tdiuc, cvqa, vqacp2, clevr, clevr-
  # humans, clevr-cogent-a or clevr-cogent-b. Empty for your own files.
  name: "demo"
  # Your own folder of images. Naming it, or `train`, turns the demo off.
  images: ""
  # Your own training questions: CSV, JSON Lines or JSON.
  train: ""
  # Your own validation questions. Without them, a seeded slice of the training images validates.
  val: ""
  # A file of OCR words to use in place of the engine's.
  ocr_from: ""
  # A folder that holds a public data set's own files. Those that it lacks are downloaded, where they can be.
  source: ""
  # false prepares a public data set without its images. TextVQA then takes Rosetta's words.
  photos: true
  # TextVQA: use Rosetta's published words in place of the engine's.
  rosetta: false
  # Also prepare a public data set's test questions and images.
  test: false
  # The share of the training images that validates, in the public data sets that have no validation split.
  val_share: 0.1
  # The demo's training images.
  demo_train_images: 900
  # The demo's validation images.
  demo_val_images: 120
  # Seeds the demo and the splits.
  seed: 0

# Reading the words.
ocr:
  # rapid (RapidOCR's models), easy (EasyOCR), none, or your own as module:Class. Imported OCR files take its place.
  engine: "rapid"
  # EasyOCR's language codes: ["en"], or several that share a script, such as ["en", "fr", "de", "es"]. RapidOCR's one
  # model reads all of its languages.
  languages: ["en"]
  # A folder with the engine's weights; empty for RapidOCR's own, or for EasyOCR's download.
  file: ""
  # Text is first looked for at no more than this many pixels along the longer side. RapidOCR then looks closer by
  # itself; with EasyOCR, raise it for small print.
  side: 1024
  # Text read with less confidence is dropped.
  min_confidence: 0.5

# Finding objects, and the appearance of objects and words.
regions:
  # detr, frcnn (Faster R-CNN's fc6), detectron2 (any of its R-CNNs; installed separately), none, or your own as
  # module:Class.
  detector: "detr"
  # Weights to download; empty for the first named here. detr: facebook/detr-resnet-50, or another DETR on Hugging
  # Face. frcnn: visual-genome (the paper's X-101), coco, or a URL. detectron2: grid-feats-R-50, grid-feats-X-101,
  # grid-feats-X-152, or a URL.
  weights: ""
  # Local weights, used instead: a checkpoint, or for detr a folder with config.json and model.safetensors.
  file: ""
  # How many objects to keep, best first. DETR finds at most 100.
  max_objects: 100
  # Images are scaled to this short side; 0 for the weights' own, usually 800. DETR never enlarges an image.
  short_side: 0
  # The scale is lowered to keep the long side within this; 0 for the weights' own, usually 1333.
  long_side: 0
  # Also store the backbone's last map as this many cells a side, for LoRRA (its paper: 14); 0 for none.
  grid: 0
  # auto is bf16 where the hardware has it. Cached results of either precision are reused.
  precision: "auto"

# Each word's FastText vector and PHOC.
words:
  # fitted (a fastText file fitted once from BERT's embedding table), wiki.en (the paper's, an 8.5 GB download), or
  # none to skip this stage.
  vectors: "fitted"
  # Any 300-d fastText .bin file, to use in place of those.
  file: ""
  # Your own features of each word, as a list of module:Class. M4C reads them too.
  features: []

# What the ready model sees of each image. Other networks do not need it.
tiles:
  # The ready model's SmolVLM: this one, HuggingFaceTB/SmolVLM-256M-Instruct, or a folder with a copy of either.
  model: "HuggingFaceTB/SmolVLM-500M-Instruct"
  # The most tiles of a page, its overview included. 1 is the fastest, and more show smaller print.
  count: 5
  # Store the tiles even though model.network does not read them, to evaluate or compare the ready model.
  store: false

# Where the work runs. Changing this reruns nothing.
run:
  # Worker processes; 0 sizes them from the cores, memory and GPUs.
  workers: 0
  # The address of a dask scheduler whose workers share this folder and the cache; empty for this machine.
  scheduler: ""
  # auto, cpu, cuda or cuda:N.
  device: "auto"
  # Classes, as module:Class, that a saved model may import although no other setting names them.
  parts: []

# The network.
model:
  # Which network to train: m4c, lorra, ramen, updn, ban, qcg, rn, mac, question-only, or your own as module:Class.
  # ready needs no training.
  network: "m4c"
  # The most tokens read of a question.
  max_question: 32
  # The most objects read of an image, best first.
  max_objects: 4
  # The most words read at a time, in reading order.
  max_ocr: 50
  # The size of the fixed vocabulary: the commonest words (or whole answers) of the first training file.
  answers: 5000
  # How many training questions must have a word (or answer) for it to enter the vocabulary.
  answers_min_count: 2
  # A vocabulary to use instead, one entry a line.
  answers_file: ""
  # For networks that read whole words: a GloVe text file, or its zip.
  glove_file: ""
  # Where to download that file from, if none is named. With neither, words start from the FastText file.
  glove_url: ""
  # M4C.
  m4c:
    # A BERT-like text encoder, as a Hugging Face id or a folder: the tokenizer, and the pretrained layers.
    encoder: "sentence-transformers/all-MiniLM-L6-v2"
    # What the question's embedding and its own layers start from.
    question_from: "encoder"
    # Layers that read the question alone.
    question_layers: 0
    # What the joint transformer starts from: the encoder's next layers, or random weights.
    joint_from: "encoder"
    # Layers that read the question, objects, words and answer together.
    joint_layers: 2
    # The width of layers that start from scratch. Their feed-forward part is four times as wide.
    width: 768
    # The attention heads of layers that start from scratch.
    heads: 12
    # Dropout on embeddings and sublayers.
    dropout: 0.1
    # Dropout on attention weights.
    attention_dropout: 0.0
    # What the learning rate is multiplied by for pretrained layers: the encoder's, and fc7.
    pretrained_rate: 1.0
    # Whether the encoder's table of word pieces is trained too.
    train_word_table: false
    # Use the detected objects, if the store has them.
    objects: true
    # Use each word's appearance, if the store has it.
    appearance: true
    # Give each channel of the appearance the same mean and spread, as measured on the training images.
    standardise: true
    # Use each word's box, if the store has it.
    boxes: true
    # Use each word's FastText vector.
    fasttext: true
    # Use each word's PHOC.
    phoc: true
    # Use your own `words.features`. auto does if the store has any, unless `fasttext` and `phoc` are both off.
    extra: "auto"
    # How many of each word's pieces the encoder reads, in reading order; 0 for none, as in the paper.
    word_pieces: 4
    # Offer, beside a word that looks misread, the nearest spelling among the training answers.
    corrections: true
    # Also offer corrections for imported words that have no confidences. Some rightly read names are then changed.
    correct_without_confidence: false
    # Write the answer word by word; false chooses one whole answer or one word, in one step.
    decoder: true
    # The most words in an answer.
    steps: 12
    # Read all of a long page or document, in windows of `max_ocr` words, and raise `steps` if the training answers
    # need more. false cuts both, as the paper does.
    uncut: true
    # Copy parts of words with the page's own spacing, and learn to say `unanswerable`. auto does if the questions are
    # your own and most of their answers are printed.
    as_printed: false
    # With as_printed, if all images are asked the same few questions: only the decoder sees the question, so a page
    # is read once for all of them.
    read_once: true
    # Answers may use the fixed vocabulary.
    vocabulary: true
    # Answers may copy words from the image.
    copying: true
    # The pointer knows each word's distance from the last one copied, and copies no word twice.
    follow_order: true
    # The recipe: how answers are matched to words, rewarded and decoded. sigmoid is the paper's.
    loss: "softmax"
    # With softmax: how many first words are each written out as an answer, of which the likeliest is given.
    openings: 3
    # With softmax: how alike a misread word must be to stand for an answer's word; 1 for exact matches only.
    fuzzy: 0.6

# Training it.
train:
  # The same seed gives the same weights on one machine.
  seed: 0
  # A saved model to fine-tune, as a folder or a Hugging Face id. Its own `model` settings are used.
  start_from: ""
  # Passes over the training questions.
  epochs: 8.0
  # A small training set gets more epochs, until it has had this many updates.
  min_steps: 200
  # The number of updates, if not 0. It then replaces `epochs` and `min_steps`.
  steps: 0
  # Questions in an update, over all processes.
  batch_size: 32
  # The most questions on one device at a time. Lower it to save memory: the gradient stays the same. On a CPU, M4C
  # lowers it by itself for long inputs. Networks with batch norm, such as RAMEN, get whole batches.
  micro_batch: 128
  # The optimiser.
  optimiser: "adamw"
  # The learning rate.
  lr: 0.0005
  # With adamw: the decay of weight matrices.
  weight_decay: 0.01
  # The largest gradient norm; none for no clipping.
  clip: 1.0
  # After the warm-up the rate falls linearly to 0, or by `decay` at each milestone. table uses `epoch_factors`.
  schedule: "linear"
  # Updates over which the rate rises from a fifth. With the linear schedule, at most a tenth of the run.
  warmup: 200
  # With the steps schedule: the updates after which the rate is multiplied by `decay`.
  milestones: []
  # See `milestones`.
  decay: 0.1
  # With the table schedule: what the rate is multiplied by in each epoch. The last one holds on.
  epoch_factors: [1.0]
  # If not 0, validate and keep a moving average of the weights, with this decay.
  average: 0.0
  # Updates between validations; 0 for once an epoch, end for only at the end. The best model is kept.
  validate_every: 0
  # Stop after this many validations without a better score; 0 never stops early.
  patience: 0
  # Without validation questions, this share of the training images validates.
  val_share: 0.1
  # auto is bf16 where the hardware has it, else fp32. fp16, with loss scaling, is for cards such as the T4.
  precision: "auto"
  # For M4C on a GPU: graphs replays each update as a CUDA graph, and compiled also fuses its operations, which takes
  # a minute at the start. auto chooses by the length of the run.
  execution: "plain"
  # For M4C: keep the features on the GPU. auto does if they take under half of its free memory.
  resident: false
  # How often the state is saved for resuming.
  checkpoint_seconds: 120

# Scoring it.
evaluate:
  # auto is the model's own metric if it has one. Else public data sets, and questions with ten answers, are scored as
  # on the leaderboards, and your own by a match that keeps signs and the separators in numbers.
  metric: "auto"
  # The most questions answered at a time.
  batch_size: 64
  # auto is bf16 where the hardware has it, else fp32.
  precision: "auto"
  # For M4C on a GPU: as `train.execution`, for the decoding of many questions.
  execution: "plain"

# The `train-detector` command.
train_detector:
  # A timm ResNet with ImageNet weights: its name on Hugging Face, or a folder with its files.
  backbone: "timm/resnet18.a1_in1k"
  # Images are scaled to this short side, in training and afterwards. Photos with small objects need 600 to 800.
  short_side: 224
  # Channels of the feature pyramid.
  pyramid_width: 64
  # Width of fc6 and fc7, and so of the stored features.
  fc_width: 512
  # Passes over the training images.
  epochs: 6
  # Images in a step.
  batch_size: 2
  # AdamW's peak rate.
  learning_rate: 0.0005
  # The share of the images that is kept out of training, to measure AP50.
  held_out: 0.15
  # Seeds the held-out slice, the new layers and the order of images.
  seed: 0
  # auto is bf16 where the hardware has it.
  precision: "auto"
