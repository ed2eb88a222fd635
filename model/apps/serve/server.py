"""A page on which to drop in a photo, ask, and see the answer marked on it."""

import base64
import importlib.util
import io
import json
import os
import re
import signal
from collections.abc import Awaitable, Callable
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from jinja2 import Template
from PIL import Image

from m4c.model.answering.answer import Answer
from m4c.model.answering.ask import Model, load_for_photos
from m4c.model.drawing import colour, mark, origin
from m4c.model.params import Params
from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.stages.images import UnreadableImage

MAX_UPLOAD = 25 * 2**20  # bytes
MAX_REQUEST = 2**20  # of any other request
MOST_QUESTIONS = 20
LOOPBACK = ("127.0.0.1", "localhost", "::1")
# All that the page needs. Gradio has more routes, and some of them fetch any address that they are given.
ROUTES = re.compile(
    r"/|/(assets|static|svelte)/.*|/(config|theme\.css|favicon\.ico|manifest\.json)"
    r"|/gradio_api/(upload|upload_progress|queue/join|queue/data|heartbeat/\w+|startup-events|app_id|info)/?"
)
FILE_ROUTE = "/gradio_api/file="
POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'"  # no other host

HEADING = "<h1>Ask about a photo</h1><p>An answer points to the words that it was read from.</p>"
WAITING = '<p class="waiting">The answers appear here, marked on the photo.</p>'
RESULT = Template(
    """
{% if error %}<p class="problem" role="alert">{{ error }}</p>{% else %}
<img class="marked" src="data:image/jpeg;base64,{{ picture }}" alt="The photo, with the copied words marked">
<div class="answers">{% for answer in answers %}
<div class="answer" style="--tone: {{ colour(loop.index0) }}"><i>{{ loop.index }}</i>
<div><span>{{ answer.question }}</span><b>{{ answer.answer }}</b><small>{{ origin(answer) }}</small></div></div>
{% endfor %}</div>{% endif %}""",
    autoescape=True,
)
STYLE = """
#heading .html-container, #result .html-container { padding: 0; }
#heading h1 { margin: 0; font-size: 30px; }
#heading p, #result small, #result .waiting { opacity: 0.7; }
.waiting, .problem { padding: 140px 20px; border: 1px dashed #aab; border-radius: 10px; text-align: center; }
#result .problem { border-color: #e11d48; color: #e11d48; overflow-wrap: anywhere; }
#result .marked { max-height: 480px; margin: 0 auto; border-radius: 10px; }
.answers { display: grid; grid-template-columns: repeat(auto-fit, minmax(280px, 1fr)); gap: 16px; margin-top: 18px; }
#result .answer { display: flex; gap: 12px; overflow-wrap: anywhere; }
#result .answer i { flex: 0 0 26px; height: 26px; border-radius: 50%; background: var(--tone); color: #fff;
    font: bold 14px/26px sans-serif; text-align: center; }
#result .answer b { display: block; color: var(--tone); font-size: 22px; line-height: 1.3; }
"""


def serve(params: Params, *, model: str, host: str, port: int) -> None:
    """Runs until it is interrupted. Uploads go to a private folder, which is then deleted."""
    if importlib.util.find_spec("gradio") is None:
        raise UserError('`serve` needs Gradio. Install it with `pip install ".[serve]"` in the m4c checkout.')
    loaded = Model(load_for_photos(model, params), params.run.device, params.evaluate.precision)
    loaded.read(Image.new("RGB", (64, 64)))  # so that missing weights show now, and the first visitor does not wait
    if host not in LOOPBACK:
        say(f"The page has no password: anyone who can reach {host}:{port} can use it.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with TemporaryDirectory(prefix="m4c-uploads-") as folder:
        page = launch(loaded, host, port, Path(folder).resolve())
        say(f"Open {page.local_url} in a browser. Ctrl+C stops it.")
        page.block_thread()


def launch(model: Model, host: str, port: int, uploads: Path) -> Any:
    """Starts the server in a thread, and gives the Gradio app."""
    os.environ["GRADIO_TEMP_DIR"] = str(uploads)
    import gradio as gr
    from starlette.middleware import Middleware
    from starlette.middleware.base import BaseHTTPMiddleware

    with gr.Blocks(title="m4c", analytics_enabled=False, delete_cache=(600, 3600)) as page:
        gr.HTML(HEADING, elem_id="heading")
        with gr.Row():
            with gr.Column(scale=2):
                photo = gr.Image(label="Photo", sources=["upload", "clipboard"], buttons=[], height=320)
                questions = gr.Textbox(label="Questions, one a line", placeholder="What does the sign say?", lines=4)
                button = gr.Button("Ask", variant="primary")
            with gr.Column(scale=3):
                result = gr.HTML(WAITING, elem_id="result")
        # Without preprocessing, only our own decoder opens an upload.
        gr.on([button.click, questions.submit], responder(model), [photo, questions], result, preprocess=False)
        photo.change(None, js=f"() => {json.dumps(WAITING)}", outputs=result)  # no answers beside another photo
    try:
        page.queue(max_size=32).launch(
            server_name=f"[{host}]" if ":" in host else host,
            server_port=port,
            share=False,
            ssr_mode=False,
            mcp_server=False,
            enable_monitoring=False,
            max_file_size=MAX_UPLOAD,
            app_kwargs={"middleware": [Middleware(BaseHTTPMiddleware, dispatch=guard(uploads, host in LOOPBACK))]},
            theme=gr.themes.Default(primary_hue="indigo", font=["system-ui", "sans-serif"], font_mono=["monospace"]),
            css=STYLE,
            footer_links=[],
            quiet=True,
            prevent_thread_lock=True,
        )
    except OSError:
        raise UserError(
            f"Cannot listen on {host}:{port}. Choose a free --port, and a --host of this machine."
        ) from None
    return page


def responder(model: Model) -> Callable[[dict[str, Any] | None, str | None], str]:
    read = lru_cache(maxsize=16)(model.read)  # Gradio puts a hash of its content in an upload's path

    def respond(upload: dict[str, Any] | None, text: str | None) -> str:
        questions = [line.strip() for line in (text or "").splitlines() if line.strip()]
        if not upload or not Path(upload["path"]).is_file():
            return RESULT.render(error="Drop in a photo first. An upload is kept for an hour.")
        if not 0 < len(questions) <= MOST_QUESTIONS:
            return RESULT.render(error=f"Write between 1 and {MOST_QUESTIONS} questions, one a line.")
        path = Path(upload["path"])
        try:
            return _result(path, [read(path).ask(question) for question in questions])
        except UnreadableImage as error:
            return RESULT.render(error=f"Cannot read {upload.get('orig_name') or 'the photo'}: {error.reason}.")
        except UserError as error:
            return RESULT.render(error=error)

    return respond


def _result(photo: Path, answers: list[Answer]) -> str:
    mark(photo, answers).save(buffer := io.BytesIO(), "JPEG", quality=88)
    picture = base64.b64encode(buffer.getvalue()).decode()
    return RESULT.render(picture=picture, answers=answers, colour=colour, origin=origin)


def guard(uploads: Path, loopback: bool) -> Callable[[Any, Any], Awaitable[Any]]:
    """Lets through only what the page itself asks for: no file but an upload, and no address to fetch."""
    from starlette.responses import PlainTextResponse

    def is_upload(path: object) -> bool:
        return isinstance(path, str) and os.path.isabs(path) and Path(os.path.normpath(path)).is_relative_to(uploads)

    def names_only_uploads(body: bytes) -> bool:
        objects: list[dict[str, Any]] = []
        try:
            json.loads(body, object_hook=objects.append)
        except (ValueError, RecursionError):
            return False
        return all(is_upload(found["path"]) for found in objects if "path" in found)

    async def dispatch(request: Any, proceed: Any) -> Any:
        route = request.scope["path"]
        if loopback and request.url.hostname not in LOOPBACK:  # another site's name that was pointed at this machine
            return PlainTextResponse("Open this page at localhost.", 403)
        if not (is_upload(route.removeprefix(FILE_ROUTE)) if route.startswith(FILE_ROUTE) else ROUTES.fullmatch(route)):
            return PlainTextResponse("This is not served.", 403)
        if request.method == "POST":
            is_file = route == "/gradio_api/upload"
            if not 0 < int(request.headers.get("content-length", 0)) <= MAX_REQUEST + is_file * MAX_UPLOAD:
                return PlainTextResponse(f"Send a photo of at most {MAX_UPLOAD >> 20} MB.", 413)
            if not is_file and not names_only_uploads(await request.body()):
                return PlainTextResponse("Only an uploaded photo can be asked about.", 403)
        response = await proceed(request)
        response.headers["Content-Security-Policy"] = POLICY + ("; sandbox" if route.startswith(FILE_ROUTE) else "")
        return response

    return dispatch
