"""Fills a template and writes it."""

import base64
import hashlib
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import writing

TEMPLATES = Path(__file__).with_name("templates")


def check_name(out: Path) -> None:
    """This also keeps a slip of the hand from overwriting an input."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"A report is an HTML file, and {out} is not named like one. End --out with .html.")


def write_page(template: str, out: Path, gallery: dict[str, Any], **values: Any) -> dict[str, Any]:
    """The page's policy lets only our own script run, and lets it fetch nothing."""
    environment = Environment(loader=FileSystemLoader(TEMPLATES), autoescape=True, undefined=StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"percent": lambda share: f"{share:.1%}", "number": lambda count: f"{count:,}"}
    script = (TEMPLATES / "gallery.js").read_text("utf-8")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = environment.get_template(template).render(gallery=gallery, script=script, script_hash=script_hash, **values)
    with writing(out) as temporary:
        size = temporary.write_bytes(page.encode(errors="replace"))
    return {"report": str(out), "bytes": size, "shown": len(gallery["cards"]), "photos": len(gallery["photos"])}
