"""Writes small PDFs that hold real text."""

import io

from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas


def pdf_of(*pages, size=(300, 200), **options):
    """Each page is a function that draws on reportlab's canvas."""
    file = io.BytesIO()
    canvas = Canvas(file, size, **options)
    for draw in pages:
        draw(canvas)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def typed(*lines, x=30, y=160):
    def draw(canvas):
        for row, line in enumerate(lines):
            canvas.drawString(x, y - 16 * row, line)

    return draw


def pictured(image, x=30, y=20):
    return lambda canvas: canvas.drawImage(ImageReader(image), x, y, image.width / 2, image.height / 2)


def together(*parts):
    return lambda canvas: [draw(canvas) for draw in parts]
