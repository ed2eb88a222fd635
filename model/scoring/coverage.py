"""How many answers are within a network's reach, given the words that the OCR read and that the network is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from m4c.model.data.examples import Item, read_examples
from m4c.model.networks.network import Network
from m4c.model.scoring.metrics import can_spell, is_unanswerable
from m4c.pipeline.formats.question import Question

CHUNK = 256  # questions whose records are in memory at a time


@dataclass(frozen=True)
class Coverage:
    share: float | None  # of the questions with answers, those that the given words can spell; None without OCR
    warning: str  # empty unless words are cut


def coverage(items: Sequence[Item], network: Network | None) -> Coverage:
    """Without a network that reads words, all of them count. An unreadable image has none."""
    if not all("ocr" in store.stages for _, store in items):
        return Coverage(None, "")
    spelt = [False for question, store in items if _in_words(question) and question.image not in store]
    readable, cut = [(question, store) for question, store in items if question.image in store], []
    for start in range(0, len(readable), CHUNK):
        for example in read_examples(readable[start : start + CHUNK], ["ocr"]):
            words = example.record.ocr.tokens if example.record.ocr else []
            given = [words[index] for index in network.words_given(example)] if network else words
            if len(given) < len(words):
                cut.append(len(words))
            if _in_words(example.question):
                texts = [text for word in given for text in network.copyable(word)] if network else given
                spelt.append(can_spell(example.question.answers, texts))
    warning = ""
    if cut and network:
        warning = (
            f"Words are cut: for {len(cut):,} of {len(items):,} questions, the model is given only part of the image's "
            f"words, of which there are up to {max(cut):,}."
        )
        if network.trainable:
            remedy = "model.m4c.uncut=true" if network.section == "m4c" else "a higher model.max_ocr"
            warning += f" To read more than {network.settings.max_ocr}, train or fine-tune with {remedy}."
    return Coverage(fmean(spelt) if spelt else None, warning)


def _in_words(question: Question) -> bool:
    return bool(question.answers) and not is_unanswerable(question.answers)
