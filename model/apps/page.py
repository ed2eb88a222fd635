"""Fills a template. The result is one page, with its style, its script and its data inside."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from m4c.model.drawing import SOURCES

APPS = Path(__file__).parent
SHARED_SCRIPTS = ("templates/dom.js", "templates/picture.js", "templates/viewer.js")


def render(template: str, scripts: Sequence[str], data: dict[str, Any], served: bool = False, **values: Any) -> bytes:
    """The page's policy lets only our own script run, and lets it fetch nothing, unless from the server of the page."""
    environment = Environment(loader=FileSystemLoader(APPS), autoescape=True, undefined=StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"percent": lambda share: f"{share:.1%}", "number": lambda count: f"{count:,}"}
    script = "\n".join((APPS / name).read_text("utf-8") for name in (*SHARED_SCRIPTS, *scripts))
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{script_hash}'; img-src data:"
    if served:
        policy += " 'self'; connect-src 'self'"
    data = data | {"sources": SOURCES}
    page = environment.get_template(template).render(data=data, script=script, policy=policy, **values)
    return page.encode(errors="replace")
