"""M4C's settings. The defaults are this project's recipe; the `paper` preset holds the paper's."""

from typing import Literal, Self

from pydantic import Field, model_validator

from m4c.pipeline.base.settings import Section


class M4CSettings(Section):
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """A BERT-like text encoder, as a Hugging Face id or a folder: the tokenizer, and the pretrained layers."""
    question_from: Literal["encoder", "glove", "scratch"] = "encoder"
    """What the question's embedding and its own layers start from."""
    question_layers: int = Field(default=0, ge=0)
    """Layers that read the question alone."""
    joint_from: Literal["encoder", "scratch"] = "encoder"
    """What the joint transformer starts from: the encoder's next layers, or random weights."""
    joint_layers: int = Field(default=6, ge=1)
    """Layers that read the question, objects, words and answer together."""
    width: int = Field(default=768, ge=1)
    """The width of layers that start from scratch. Their feed-forward part is four times as wide."""
    heads: int = Field(default=12, ge=1)
    """The attention heads of layers that start from scratch."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """Dropout on embeddings and sublayers."""
    attention_dropout: float = Field(default=0.0, ge=0, lt=1)
    """Dropout on attention weights."""
    pretrained_rate: float = Field(default=0.3, ge=0)
    """What the learning rate is multiplied by for pretrained layers: the encoder's, and fc7."""
    train_word_table: bool = False
    """Whether the encoder's table of word pieces is trained too."""
    objects: bool = True
    """Use the detected objects, if the store has them."""
    appearance: bool = True
    """Use each word's appearance, if the store has it."""
    standardise: bool = True
    """Give each channel of the appearance the same mean and spread, as measured on the training images."""
    boxes: bool = True
    """Use each word's box, if the store has it."""
    fasttext: bool = True
    """Use each word's FastText vector."""
    phoc: bool = True
    """Use each word's PHOC."""
    extra: bool | Literal["auto"] = "auto"
    """Use your own `words.features`. auto does if the store has any, unless `fasttext` and `phoc` are both off."""
    word_pieces: int = Field(default=4, ge=0)
    """How many of each word's pieces the encoder reads, in reading order; 0 for none, as in the paper."""
    corrections: bool = True
    """Offer, beside a word that looks misread, the nearest spelling among the training answers."""
    correct_without_confidence: bool = False
    """Also offer corrections for imported words that have no confidences. Some rightly read names are then changed."""
    decoder: bool = True
    """Write the answer word by word; false chooses one whole answer or one word, in one step."""
    steps: int = Field(default=32, ge=1)
    """The most words in an answer."""
    uncut: bool = True
    """Read all of a long page or document, in windows of `max_ocr` words, and raise `steps` if the training answers
    need more. false cuts both, as the paper does."""
    as_printed: bool | Literal["auto"] = "auto"
    """Copy parts of words with the page's own spacing, and learn to say `unanswerable`. auto does if the questions are
    your own and most of their answers are printed."""
    read_once: bool = True
    """With as_printed, if all images are asked the same few questions: only the decoder sees the question, so a page is
    read once for all of them."""
    vocabulary: bool = True
    """Answers may use the fixed vocabulary."""
    copying: bool = True
    """Answers may copy words from the image."""
    follow_order: bool = True
    """The pointer knows each word's distance from the last one copied, and copies no word twice."""
    loss: Literal["softmax", "sigmoid"] = "softmax"
    """The recipe: how answers are matched to words, rewarded and decoded. sigmoid is the paper's."""
    openings: int = Field(default=3, ge=1, le=16)
    """With softmax: how many first words are each written out as an answer, of which the likeliest is given."""
    fuzzy: float = Field(default=0.6, ge=0, le=1)
    """With softmax: how alike a misread word must be to stand for an answer's word; 1 for exact matches only."""

    @property
    def can_copy_as_printed(self) -> bool:
        return self.loss == "softmax" and self.decoder and self.copying

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not (self.vocabulary or self.copying):
            raise ValueError("vocabulary and copying are both off, so no answer could be written.")
        if self.as_printed is True and not self.can_copy_as_printed:
            raise ValueError("as_printed needs loss: softmax, with decoder and copying on.")
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads}).")
        if self.word_pieces and (self.question_layers or self.question_from != "encoder"):
            raise ValueError("word_pieces needs question_layers: 0 and question_from: encoder. Set word_pieces to 0.")
        return self
