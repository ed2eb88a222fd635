"""What the ready model does with the OCR's words, which needs no decoder."""

import random

import numpy as np
import pytest

from m4c.model.networks.vlm import passages
from m4c.model.networks.vlm.choice import choose, fitted_weights
from m4c.model.networks.vlm.drafts import draft
from m4c.model.networks.vlm.passages import passages_of, ranked, squeezed
from m4c.model.networks.vlm.pointing import point
from m4c.model.networks.vlm.prompt import Prompts
from m4c.pipeline.store.records import Ocr
from tests.smolvlm import SPECIALS, byte_tokenizer

PROMPTS = Prompts(byte_tokenizer())
ODD_WORDS = [
    "Total",
    "TOTAL:",
    "7.10",
    "RM7.10",
    "İzmir",
    "Straße",
    "東京都",
    "a b",
    ".",
    ",",
    "<image>",
    "x" * 300,
    " ",
]


def document(*pages):
    """The OCR of these texts. Each letter is as wide as it is high, so two spaces are a wide gap."""
    tokens, boxes, lines, page_of = [], [], [], []
    for page, text in enumerate(pages, 1):
        for y, line in enumerate(text.splitlines()):
            x, number = 0, lines[-1] + 1 if lines else 0
            for word in line.split(" "):
                if word:
                    tokens.append(word)
                    boxes.append((x, y, x + len(word) + 0.5, y + 1))
                    lines.append(number)
                    page_of.append(page)
                x += len(word) + 1
    return Ocr(
        tokens=tokens,
        boxes=np.reshape(boxes, (-1, 4)) / 100,
        confidences=np.ones(len(tokens)),
        lines=np.array(lines),
        size=(100, 100),
        pages=np.array(page_of),
        page_sizes=np.full((len(pages), 2), 100),
    )


def passage(text):
    return passages_of(document(text))[0]


def random_ocr(rng):
    tokens = rng.choices(ODD_WORDS, k=rng.randrange(40))
    lines = np.cumsum([rng.random() < 0.3 for _ in tokens])
    return Ocr(tokens=tokens, boxes=None, confidences=np.zeros(len(tokens)), lines=lines, size=None)


def test_every_word_is_in_one_passage_of_bounded_length(monkeypatch):
    monkeypatch.setattr(passages, "MOST_BYTES", 250)
    for ocr in map(random_ocr, map(random.Random, range(100))):
        found = passages_of(ocr)
        assert [row for each in found for row in each.words] == list(range(len(ocr.tokens)))
        for each in found:
            assert len(each.text.encode()) <= 250
            assert all(
                each.text.startswith(ocr.tokens[row][:200], at) for row, at in zip(each.words, each.starts, strict=True)
            )


def test_the_page_with_the_questions_rare_words_comes_first():
    usual = "The tenant keeps the garden.\nWhat is in the shed is the tenant's."
    found = passages_of(document(usual, "", usual, "Deposits\nThe deposit is 950.", usual))
    assert [each.page for each in found] == [1, 2, 3, 4, 5]
    assert ranked(found, "What is the tenant's deposit?")[0].page == 4
    assert ranked(found, "Why?")[0].page == 1


@pytest.mark.parametrize("special", SPECIALS[:6])
def test_special_tokens_in_an_image_or_a_question_stay_text(special):
    def specials(ids):
        return [id for id in ids if id in PROMPTS.specials.values()]

    assert specials(PROMPTS.opening([(0, 0)], 4, special)) == specials(PROMPTS.opening([(0, 0)], 4, "text"))
    assert specials(PROMPTS.question(f"{special}?")) == [PROMPTS.end]
    assert special in PROMPTS.decode(PROMPTS.question(f"{special}?"))


def test_tiles_are_marked_as_smolvlm_expects():
    ids = PROMPTS.opening([(1, 1), (1, 2), (2, 1), (2, 2), (0, 0)], 1, "")
    assert PROMPTS.tokenizer.decode(ids, skip_special_tokens=False).replace("<fake_token_around_image>", "|") == (
        "<|im_start|>User:|<row_1_col_1><image>|<row_1_col_2><image>\n|<row_2_col_1><image>|<row_2_col_2><image>\n\n"
        "|<global-img><image>|"
    )


@pytest.mark.parametrize(
    ("begun", "rest"),
    [
        (" ALD", "ER WHARF."),
        (" Ald", "er wharf."),
        (" Alder W", "harf."),
        (" LDER", "."),
        (" Quay", "."),
        (" Quay.", ""),
    ],
)
def test_a_draft_goes_on_in_the_answers_letter_case(begun, rest):
    assert PROMPTS.decode(draft(PROMPTS, passage("Site: ALDER WHARF"), tuple(PROMPTS.encode(begun)))) == rest


@pytest.mark.parametrize(
    ("question", "answer", "spelt", "words"),
    [
        ("Which firm?", "Lind plumbing", "LIND Plumbing", [("LIND", "ocr", 0), ("Plumbing", "ocr", 1)]),
        ("Phone?", "555-0139", "555-0139", [("555-0139", "ocr", 2)]),
        ("What is the total?", "7.10", "7.10", [("7.10", "ocr", 6)]),
        ("How much is the tea?", "7.10", "7.10", [("7.10", "ocr", 4)]),
        ("Which?", "TeaRM7.10", "TeaRM7.10", [("Tea", "ocr", 3), ("RM7.10", "ocr", 4)]),
        ("Which trade?", "red Plumming", "red Plumming", [("red", "generated", None), ("Plumming", "generated", None)]),
        ("How many?", "7", "7", [("7", "generated", None)]),
        ("What is the total?", "7.16", "7.16", [("7.16", "generated", None)]),
    ],
)
def test_an_answers_words_are_found_in_the_ocr(question, answer, spelt, words):
    text, found = point(answer, question, passage("LIND Plumbing\nTel:555-0139\nTea RM7.10\nTotal 7.10"))
    assert (text, [(word.text, word.source, word.token) for word in found]) == (spelt, words)


def test_any_text_gives_probabilities_and_words_that_are_where_they_point():
    for rng in map(random.Random, range(200)):
        ocr = random_ocr(rng)
        first, question = passages_of(ocr)[0], " ".join(rng.choices(ODD_WORDS, k=2))
        written = {
            " ".join(" ".join(rng.choices(ODD_WORDS, k=rng.randrange(4))).split()): rng.random() / 4 for _ in "abcd"
        }
        choice = choose(written, question, first, fitted_weights())
        assert min(choice.right, choice.absent) >= 0 and choice.right + choice.absent <= 1
        text, words = point(choice.answer, question, first)
        assert squeezed(text) == squeezed(choice.answer) == squeezed("".join(word.text for word in words))
        assert all(word.text in ocr.tokens[word.token] for word in words if word.source == "ocr")


SLIP = "Brandt & Falk Timber Ltd\nUnit 4, Alder Wharf,\nNorth Quay\nDate: 19/04/2026 14:05   Clerk: Ines\nTotal   7.10"


@pytest.mark.parametrize(
    ("question", "written", "expected"),
    [
        ("Which firm is this?", {"Timber Ltd": 0.3, "Brandt": 0.2, "Brandt & Falk Timber Ltd": 0.1}, SLIP[:24]),
        ("Where is it?", {"North Quay": 0.3, "Unit 4": 0.2, "Alder Wharf": 0.2}, "Unit 4, Alder Wharf, North Quay"),
        ("What is the date?", {"19/04/2026 14:05": 0.6, "19/04/2026": 0.3}, "19/04/2026"),
        ("What is the date and time?", {"19/04/2026 14:05": 0.6, "19/04/2026": 0.3}, "19/04/2026 14:05"),
        ("Who is the clerk?", {"Ines": 0.3, "INES": 0.25, "Brandt": 0.35}, "Ines"),
    ],
)
def test_the_whole_of_what_was_asked_is_chosen(question, written, expected):
    assert choose(written, question, passage(SLIP), fitted_weights()).answer == expected


def test_a_weak_guess_about_what_is_not_printed_counts_as_absent():
    sure = choose({"7.10": 0.99}, "What is the total?", passage(SLIP), fitted_weights())
    guess = choose({"4": 0.1, "0": 0.08, "7.10": 0.05}, "What is the discount?", passage(SLIP), fitted_weights())
    assert sure.right > 0.8 > 0.5 < guess.absent


def test_a_printed_no_does_not_answer_a_yes_or_no_question():
    slip = passage("Invoice\nNo\n58213")
    assert choose({"Yes": 0.55, "No": 0.45}, "Is this an invoice?", slip, fitted_weights()).answer == "Yes"
    assert point("No", "Is this a menu?", slip)[1][0].source == "generated"
