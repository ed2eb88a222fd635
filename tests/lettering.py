"""Pictures of text whose words lie at known places."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont


def lettered(lines, size=(400, 160), letters=40):
    """Dark lines on white, and each word's box in pixels."""
    image, font = Image.new("RGB", size, "white"), ImageFont.load_default(letters)
    pen, boxes = ImageDraw.Draw(image), []
    for row, line in enumerate(lines):
        x, y = letters, letters * (0.6 + 1.4 * row)
        for word in line.split():
            pen.text((x, y), word, "navy", font)
            boxes.append(pen.textbbox((x, y), word, font))
            x += pen.textlength(word + "  ", font)
    return image, np.array(boxes)


def badge(top, bottom="", size=500, letters=40):
    """Text over the top of a circle, and upright along its bottom."""
    image, font = Image.new("RGB", (size, size), "wheat"), ImageFont.load_default(letters)
    radius = 0.35 * size
    for text, side in ((top, -1), (bottom, 1)):
        angle = -font.getlength(text) / radius / 2
        for letter in text:
            step = font.getlength(letter) / radius
            middle, angle = angle + step / 2, angle + step
            stamp = Image.new("L", (2 * letters, 2 * letters))
            ImageDraw.Draw(stamp).text((letters, letters), letter, 255, font, "mm", stroke_width=1)
            corner = size / 2 - letters + radius * np.array([np.sin(middle), side * np.cos(middle)])
            image.paste("maroon", tuple(corner.round().astype(int)), stamp.rotate(side * np.degrees(middle), 3))
    return image


def placed(texts, size, letters=24, ground="white"):
    """Each text with its middle at its (x, y)."""
    image = Image.new("RGB", size, ground)
    for text, place in texts:
        ImageDraw.Draw(image).text(place, text, "black", ImageFont.load_default(letters), "mm")
    return image


def lines_of(found):
    pairs = list(zip(found.tokens, found.lines, strict=True))
    return [" ".join(token for token, line in pairs if line == number) for number in np.unique(found.lines)]
