"""Marks on a photo the words that answers were copied from."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont

from m4c.model.answering.answer import Answer
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import writing
from m4c.pipeline.stages.images import open_image

SIDE = 800  # the photo's longer side in the drawing
PANEL, MARGIN, BADGE = 560, 28, 15  # the width of the list of answers, its margin, and the radius of a number
COLOURS = ["#e11d48", "#2563eb", "#0a8f5f", "#c2610c", "#9333ea", "#0e7f99"]
FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".webp": "WEBP"}
MOST_ANSWERS = 100


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def origin(answer: Answer) -> str:
    """Where the answer's words came from, and the confidence."""
    sources = {word.source for word in answer.words}
    names = {"ocr": "read from the photo", "vocabulary": "from the vocabulary"}
    where = " and ".join(name for source, name in names.items() if source in sources) or "no answer"
    return f"{where}, {answer.confidence:.0%} confident"


def mark(image: Path | Image.Image, answers: Sequence[Answer]) -> Image.Image:
    """A copy of the upright photo, `SIDE` pixels long, with each answer's words boxed in its colour and numbered."""
    photo, (width, height) = open_image(image, SIDE)
    scale = SIDE / max(width, height)
    photo = photo.resize((max(1, round(width * scale)), max(1, round(height * scale))), Image.Resampling.LANCZOS)
    pen, badges = ImageDraw.Draw(photo), []
    uses: Counter[tuple[int, ...]] = Counter()  # a word that several answers share gets a wider box each time
    for index, answer in enumerate(answers):
        for place, box in enumerate(dict.fromkeys(word.box for word in answer.words if word.box)):
            gap = 3 + 5 * uses[box]
            x1, y1, x2, y2 = (edge * scale + side * gap for edge, side in zip(box, (-1, -1, 1, 1), strict=True))
            pen.rounded_rectangle((x1 - 1, y1 - 1, x2 + 1, y2 + 1), 7, outline="white", width=6)
            pen.rounded_rectangle((x1, y1, x2, y2), 6, outline=colour(index), width=4)
            if place == 0:
                x, y = x1 + 2.2 * BADGE * uses[box] - BADGE / 2, y1 - BADGE / 2
                badges.append((max(BADGE, min(x, photo.width - BADGE)), max(BADGE, y), index))
            uses[box] += 1
    for x, y, index in badges:
        _badge(photo, x, y, index)
    return photo


def save_drawing(image: Path, answers: Sequence[Answer], out: Path) -> None:
    """The marked photo, with the questions and answers beside it."""
    if out.suffix.lower() not in FORMATS:
        raise UserError(f"Cannot draw into {out}. End its name with {', '.join(FORMATS)}.")
    if len(answers) > MOST_ANSWERS:
        raise UserError(f"A drawing holds at most {MOST_ANSWERS} answers. Ask fewer questions at a time.")
    photo, panel = mark(image, answers), _panel(answers)
    height = max(photo.height, panel.height)
    drawing = Image.new("RGB", (photo.width + PANEL, height), "white")
    drawing.paste(photo, (0, (height - photo.height) // 2))
    drawing.paste(panel, (photo.width, (height - panel.height) // 2))
    with writing(out) as temporary:
        drawing.save(temporary, FORMATS[out.suffix.lower()], quality=80, optimize=True)


def _panel(answers: Sequence[Answer]) -> Image.Image:
    left, y = MARGIN + 2 * BADGE + 14, MARGIN
    lines, badges = [], []
    for index, answer in enumerate(answers):
        badges.append((MARGIN + BADGE, y + 12, index))
        for text, font, ink in (
            (answer.question, _font(21), "#172033"),
            (answer.answer, _font(30, bold=True), colour(index)),
            (origin(answer), _font(16), "#5d6880"),
        ):
            for line in _wrap(text, font, PANEL - left - MARGIN):
                lines.append((y, line, font, ink))
                y += round(font.size * 1.35)
        y += MARGIN
    panel = Image.new("RGB", (PANEL, y), "white")
    for top, line, font, ink in lines:
        ImageDraw.Draw(panel).text((left, top), line, ink, font)
    for x, top, index in badges:
        _badge(panel, x, top, index)
    return panel


def _wrap(text: str, font: ImageFont.FreeTypeFont, width: int, most: int = 4) -> list[str]:
    """Breaks between words where it can, and ends with an ellipsis after `most` lines."""
    lines = [""]
    for character in " ".join(text.split()):
        if font.getlength(lines[-1] + character) > width:
            if len(lines) == most:
                return [*lines[:-1], lines[-1][:-2] + "…"]
            head, space, tail = lines[-1].rpartition(" ")
            lines[-1:] = [head, tail] if space and character != " " else [lines[-1], ""]
        lines[-1] = (lines[-1] + character).lstrip()
    return lines


def _badge(image: Image.Image, x: float, y: float, index: int) -> None:
    """Drawn large and shrunk, since Pillow does not smooth a circle's edge."""
    large = Image.new("RGBA", (8 * BADGE, 8 * BADGE))
    pen = ImageDraw.Draw(large)
    pen.ellipse((0, 0, 8 * BADGE - 1, 8 * BADGE - 1), colour(index), "white", 6)
    pen.text((4 * BADGE, 4 * BADGE), str(index + 1), "white", _font(4 * BADGE + 4, bold=True), "mm")
    small = large.reduce(4)
    image.paste(small, (round(x - BADGE), round(y - BADGE)), small)


@lru_cache
def _font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", name), size)
