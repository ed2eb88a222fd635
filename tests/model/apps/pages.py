"""What the tests of the pages share."""

import base64
import io
import json
import re
from pathlib import Path

from PIL import Image

PAGE = Path("runs/report.html")
PHONE = {"width": 390, "height": 760}


def page_data(page=PAGE):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.read_text())[1])


def photo_in(page):
    """Of one of a scene's pages."""
    return Image.open(io.BytesIO(base64.b64decode(page["photo"].partition(",")[2])))


def write_lines(rows, path="q.jsonl"):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def is_inside(inner, outer):
    """Of two locators, or a locator and a size of the window."""
    box, frame = inner.bounding_box(), {"x": 0, "y": 0} | (outer if isinstance(outer, dict) else outer.bounding_box())
    return all(
        frame[start] - 1 <= box[start] and box[start] + box[length] <= frame[start] + frame[length] + 1
        for start, length in (("x", "width"), ("y", "height"))
    )


def scrolls_sideways(tab):
    return tab.evaluate("document.documentElement.scrollWidth > innerWidth")
