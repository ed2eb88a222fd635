"""Documents of several pages, and the text that PDFs hold."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.stages.ocr import document
from m4c.pipeline.stages.ocr.settings import OcrSettings
from m4c.pipeline.stages.pages import Document
from tests.extraction import QUICK
from tests.lettering import lettered, lines_of
from tests.pdfs import pdf_of, pictured, together, typed
from tests.vectors import tiny_vectors


@pytest.fixture
def read(engine):
    return lambda source: document.read_document(engine, Document(source), OcrSettings())


def scan(kind):
    file = io.BytesIO()
    later = [lettered([], (300, 100))[0], lettered(["Amount due", "742.10"], (500, 200))[0]]
    lettered(["Cover sheet"])[0].save(file, kind, save_all=True, append_images=later, resolution=150)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["PDF", "TIFF"])
def test_every_page_of_a_scan_is_read_at_its_own_size(read, kind):
    found = read(scan(kind))
    assert lines_of(found) == ["Cover sheet", "Amount due", "742.10"]
    assert found.pages.tolist() == [1, 1, 3, 3, 3]
    assert (found.size, found.page_sizes.tolist()) == ((400, 160), [[400, 160], [300, 100], [500, 200]])


def test_a_pdf_gives_its_own_words_exactly_and_where_the_ocr_sees_them(read, engine):
    data = pdf_of(together(typed("Il1 O0 Straße", "Sum"), typed("1,306.40", x=220, y=144)))
    found, seen = read(data), engine.read(Document(data).open()[0])
    assert lines_of(found) == ["Il1 O0 Straße", "Sum 1,306.40"]
    assert (found.confidences == 1).all() and found.pages is None
    np.testing.assert_allclose(found.boxes[-2:], seen.boxes[-2:], atol=0.025)


@pytest.mark.parametrize("degrees", [90, 180])
def test_boxes_follow_a_turned_page(read, degrees):
    data = pdf_of(lambda canvas: (canvas.setPageRotation(degrees), typed("First line", "Next", y=100)(canvas)))
    found, (image, size) = read(data), Document(data).open()
    assert lines_of(found) == ["First line", "Next"]
    corners = found.boxes.reshape(-1, 2) * size
    ink = image.convert("L").point(lambda level: 255 * (level < 128)).getbbox()
    np.testing.assert_allclose([*corners.min(axis=0), *corners.max(axis=0)], ink, atol=12)


def test_pictures_and_filled_in_fields_beside_own_text_are_read_too(read):
    def field(canvas):
        canvas.acroForm.textfield(name="who", value="Harbour Tools", x=120, y=155, width=150, height=20)

    found = read(pdf_of(together(typed("Customer:"), field, pictured(lettered(["Scanned part"])[0]))))
    assert lines_of(found) == ["Customer: Harbour Tools", "Scanned part"]


def test_text_that_cannot_be_seen_is_left_out(read):
    def hidden(canvas):
        canvas.rect(28, 157, 38, 13, fill=1)
        layer = canvas.beginText(50, 70)
        layer.setTextRenderMode(3)
        layer.textLine("Sc4nn3d junk")
        canvas.saveState()
        canvas.drawText(layer)
        canvas.restoreState()
        canvas.drawString(30, -30, "off the page")
        canvas.setFillColor("white")
        canvas.drawString(30, 130, "white on white")

    page = together(typed("Secret name here"), pictured(lettered(["Scanned part"])[0]), hidden)
    assert lines_of(read(pdf_of(page))) == ["name here", "Scanned part"]


def test_a_font_that_maps_its_letters_wrongly_is_read_by_ocr(read):
    import pypdfium2
    from reportlab.pdfbase import pdfmetrics, ttfonts

    pdfmetrics.registerFont(ttfonts.TTFont("Vera", "Vera.ttf"))
    data = pdf_of(together(lambda canvas: canvas.setFont("Vera", 12), typed("pay before monday")), pageCompression=0)
    for code in range(ord("a"), ord("z") + 1):
        data = data.replace(b"<%02X> <%04X>" % (code, code), b"<%02X> <%04X>" % (code, 219 - code))
    assert pypdfium2.PdfDocument(data)[0].get_textpage().get_text_range().startswith("kzb")
    assert read(data).tokens == ["pay", "before", "monday"]


def test_too_many_words_are_refused(read, monkeypatch):
    monkeypatch.setattr(document, "MAX_DOCUMENT_WORDS", 3)
    with pytest.raises(UserError, match="Cut it into parts"):
        read(pdf_of(typed("one two"), typed("three four")))


def test_threads_can_share_an_engine_and_pdfium(read):
    files = [pdf_of(together(typed(f"Copy {i}"), pictured(lettered([f"Room 10{i}"])[0]))) for i in range(8)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(read, files))
    assert list(map(lines_of, found)) == [[f"Copy {i}", f"Room 10{i}"] for i in range(8)]


def test_pages_come_through_extract_and_export_and_back(run):
    Path("images").mkdir()
    Path("images/scan.PDF").write_bytes(scan("PDF"))
    Path("images/locked.pdf").write_bytes(pdf_of(typed("Private"), encrypt="secret"))
    tiny_vectors(Path("vectors.bin"))
    result = run("extract", "--images", "images", "--out", "store", "--workers", 1, *QUICK)
    assert [(failure["image"], "locked PDF" in failure["reason"]) for failure in result["failed"]] == [
        ("locked.pdf", True)
    ]
    [row] = run("export", "store")
    assert (row["pages"], row["page_sizes"][2]) == ([1, 1, 3, 3, 3], [500, 200])
    np.testing.assert_allclose(row["boxes"][-1], lettered(["Amount due", "742.10"], (500, 200))[1][-1], atol=20)
    Path("ocr.jsonl").write_text(json.dumps(row))
    run("extract", "--ocr-from", "ocr.jsonl", "--out", "again", "--workers", 1, *QUICK)
    assert run("export", "again") == [row]
