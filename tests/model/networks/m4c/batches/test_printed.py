import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from m4c.model.networks.m4c.batches.printed import cut, joined, locate, parts_of
from tests.model.tiny import tiny_record


def copied(answer, page):
    parts = parts_of(tiny_record(page.split(), np.random.default_rng(0)).ocr)
    return [" ".join(word for word, _ in joined([parts[index] for index in run])) for run in locate(answer, parts)]


@pytest.mark.parametrize(
    ("answer", "page", "expected"),
    [
        ("555-0139", "Tel:555-0139 Fax:555-0140", ["555-0139"]),
        ("12.50", "TOTAL RM12.50 CASH 12.50 ID 1250", ["12.50", "12.50"]),
        ("RM12.50", "TOTAL RM12.50", ["RM12.50"]),
        ("-17.30", "PAID 17.30 DUE RM-17.30", ["-17.30"]),
        ("-17.30", "PAID 17.30 DUE:-17.30", ["-17.30"]),
        ("17.30-", "PAID 17.30 DUE 17.30-", ["17.30-"]),
        ("-17.30", "PAID 17.30 DUE -RM17.30", ["-RM17.30"]),
        ("-17.30", "PAID 17.30 DUE ($17.30)", ["($17.30)"]),
        ("-17.30", "PAID 17.30 DUE - 17.30", ["- 17.30"]),
        ("-17.30", "Total:\u201317.30", ["\u201317.30"]),
        ("-¥1730", "DUE -¥1730", ["-¥1730"]),
        ("-500", "合计\uff1a-500元", ["-500"]),
        ("-.50", "OFF -.50", ["-.50"]),
        ("17.30", "Total ...17.30 Paid .17.30", ["17.30", "17.30"]),
        ("Soup", "-Soup 2", ["Soup"]),
        ("unanswerable", "This ticket is not transferable", []),
        ("123", "ORDER ABC-123", ["123"]),
        (".50", "TAX $.50", [".50"]),
        ("ACME (M) SDN BHD", "** ACME (M) SDN BHD(519537-X)", ["ACME (M) SDN BHD"]),
        ("JM51-95", "BHD(JM51-95)", ["JM51-95"]),
        ("(17.30)", "DUE (17.30)", ["(17.30)"]),
        ("Johor Bahru, Johor", "81200 JOHOR BAHRU,JOHOR", ["JOHOR BAHRU,JOHOR"]),
        ("CornerShop", "Corner Shop", ["Corner Shop"]),
        ("jo@mail.org", "E-mail:jo@mail.org,", ["jo@mail.org"]),
        ("東京", "住所東京都", ["東京"]),
        ("GARDENIA BAKERIES", "TAX INVOICE GARDEN!A BAKERLES LOT 3", ["GARDEN!A BAKERLES"]),
        ("12 Mill Lane, Upper Norwood", "12 Mill Lane, 555-0139 Upper Norwood", ["12 Mill Lane, Upper Norwood"]),
        ("no", "No. 12", []),
        ("Harbour Bakery", "TOTAL 12.50", []),
        ("Harbour Bakery", "", []),
    ],
)
def test_an_answer_is_found_and_copied_as_it_is_printed(answer, page, expected):
    assert copied(answer, page) == expected


@settings(derandomize=True, max_examples=200, database=None)
@given(st.text("aB1 2.,:-($)%'東\u0301", max_size=30))
def test_parts_lose_nothing_and_copies_add_nothing(text):
    assert all("".join(cut(word)) == word for word in text.split())
    parts = parts_of(tiny_record(text.split(), np.random.default_rng(0)).ocr)
    for start in range(len(parts)):
        words = joined(parts[start : start + 4])
        assert words and " ".join(word for word, _ in words) in " ".join(text.split())
        assert all(word in text.split()[token] for word, token in words)
