import io
from pathlib import Path

import pytest
from PIL import Image

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.stages.images import UnreadableImage
from m4c.pipeline.stages.limits import MAX_PAGES
from m4c.pipeline.stages.pages import Document
from tests.pdfs import pdf_of, typed


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def test_a_pdf_is_known_by_its_content_and_drawn_at_200_dots_an_inch():
    Path("named.jpg").write_bytes(
        b"Content-Type: application/pdf\r\n\r\n" + pdf_of(typed("A"), typed("B"), size=(72, 144))
    )
    document = Document(Path("named.jpg"), degrees=90)
    image, size = document.open(2)
    assert (document.page_count, image.mode, image.size, size) == (2, "RGB", (400, 200), (400, 200))
    with pytest.raises(UserError, match="no page 3"):
        document.open(3)


def test_a_giant_pdf_page_is_drawn_smaller():
    assert Document(pdf_of(typed("A"), size=(14400, 14400))).open()[1] == (6325, 6325)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (pdf_of(typed("A"), encrypt="secret"), "locked PDF"),
        (pdf_of(typed("A"))[:300], "damaged PDF"),
        (pdf_of(*[typed()] * (MAX_PAGES + 1)), "more than 500 pages"),
        (
            saved(Image.new("1", (1, 1)), "TIFF", save_all=True, append_images=[Image.new("1", (1, 1))] * 500),
            "500 pages",
        ),
    ],
    ids=["locked", "damaged", "long PDF", "long TIFF"],
)
def test_what_cannot_be_read_is_refused_with_its_reason(data, reason):
    with pytest.raises(UnreadableImage, match=f"Cannot read the image: .*{reason}"):
        Document(data).open()


def test_thumbnails_and_the_frames_of_an_animation_are_not_pages():
    thumbnail, second = Image.new("L", (4, 4)), Image.new("L", (30, 20), 99)
    thumbnail.encoderinfo = {"tiffinfo": {254: 1}}
    options = {"save_all": True, "append_images": [thumbnail, second]}
    tiff = Document(saved(Image.new("L", (40, 40)), "TIFF", **options))
    assert (tiff.page_count, tiff.open(2)[1]) == (2, (30, 20))
    assert Document(saved(Image.new("L", (40, 40)), "GIF", **options)).page_count == 1


@pytest.mark.parametrize(("dpi", "shown"), [((200, 100), (60, 80)), ((100, 200), (120, 40)), ((72, 1), (60, 40))])
def test_oblong_pixels_are_made_square_and_the_size_stays_the_files(dpi, shown):
    image, size = Document(saved(Image.new("1", (60, 40)), "TIFF", dpi=dpi)).open()
    assert (image.size, size) == (shown, (60, 40))


def test_a_long_jpeg_keeps_its_detail_for_the_ocr_alone():
    document = Document(saved(Image.new("L", (400, 9000)), "JPEG"))
    assert (document.open_sharp()[0].size, document.open()[0].size) == ((400, 9000), (100, 2250))


def test_the_callers_picture_is_left_as_it_was():
    exif = Image.Exif()
    exif[0x0112] = 6
    picture = Image.open(io.BytesIO(saved(Image.new("RGB", (60, 40)), "JPEG", exif=exif)))
    assert (Document(picture).open()[1], picture.size) == ((40, 60), (60, 40))
