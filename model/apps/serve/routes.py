"""What the page asks of the server. No route takes a path or an address, and none reads or writes a file."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from m4c.model.answering.api import Model, Photo
from m4c.model.apps.page import render
from m4c.model.apps.scenes import answer_marks, as_jpeg, page_picture, scene_of, shaped_like
from m4c.model.apps.serve.guard import Guard
from m4c.model.apps.serve.uploads import Upload, Uploads
from m4c.model.drawing import COLOURS
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.stages.images import SUFFIXES, UnreadableImage
from m4c.pipeline.stages.ocr.unread import unread_note
from m4c.pipeline.stages.pages import Document
from m4c.pipeline.store.records import Ocr, Record

MAX_UPLOAD = 25 * 2**20  # bytes
MAX_QUESTION = 2**20
MOST_QUESTIONS = 20  # at a time
MOST_WAITING = 32
PICTURE_SIDE, QUALITY = 2400, 85


def application(model: Model, name: str, loopback: bool) -> Starlette:
    site = Site(model, name)
    routes = [
        Route("/", site.page),
        Route("/photos", site.add, methods=["POST"]),
        Route("/photos/{key}", site.remove, methods=["DELETE"]),
        Route("/photos/{key}/pages/{page:int}", site.picture),
        Route("/photos/{key}/words", site.words),
        Route("/photos/{key}/answers", site.answer, methods=["POST"]),
    ]
    handlers: dict[Any, Any] = {UserError: _refused, ClientDisconnect: lambda *_: Response(status_code=400)}
    return Starlette(routes=routes, middleware=[Middleware(Guard, loopback=loopback)], exception_handlers=handlers)


class Turns:
    """Runs slow work one piece at a time, off the event loop. Work that nobody waits for any more is skipped."""

    def __init__(self) -> None:
        self._lock, self._waiting = asyncio.Lock(), 0

    async def run[Result](self, request: Request, work: Callable[[], Result]) -> Result:
        if self._waiting >= MOST_WAITING:
            raise HTTPException(503, "The server is busy. Try again in a moment.")
        self._waiting += 1
        try:
            async with self._lock:
                if await request.is_disconnected():
                    raise ClientDisconnect
                return await run_in_threadpool(work)
        finally:
            self._waiting -= 1


class Site:
    def __init__(self, model: Model, name: str) -> None:
        self.model, self.uploads = model, Uploads()
        self.decoder, self.reader = Turns(), Turns()  # a new photo shows at once, even while the model works
        data = {"maxUpload": MAX_UPLOAD, "mostQuestions": MOST_QUESTIONS, "colours": COLOURS}
        scripts = ["serve/templates/upload.js", "serve/templates/serve.js"]
        self.html = render("serve/templates/serve.html", scripts, data, served=True, model=name, suffixes=SUFFIXES)

    async def page(self, request: Request) -> Response:
        return HTMLResponse(self.html)

    async def add(self, request: Request) -> Response:
        """The body is the file. Its content decides what it is, not its name or its type."""
        content = await _body(request, MAX_UPLOAD, f"it has more than {MAX_UPLOAD >> 20} MB; make it smaller")
        image, size = await self.decoder.run(request, Document(content).open)
        shape = shaped_like(size, image)
        return JSONResponse({"key": self.uploads.add(Upload(content, shape[1] / size[1])), "size": shape})

    async def remove(self, request: Request) -> Response:
        self.uploads.remove(request.path_params["key"])
        return Response(status_code=204)

    async def picture(self, request: Request) -> Response:
        """Always a JPEG of our own making, since browsers show no HEIC, TIFF or PDF."""
        document, page = Document(self._upload(request).content), request.path_params["page"]
        jpeg = await self.decoder.run(request, lambda: as_jpeg(page_picture(document, page, PICTURE_SIDE), QUALITY))
        return Response(jpeg, media_type="image/jpeg")

    async def words(self, request: Request) -> Response:
        upload = self._upload(request)
        record = (await self.reader.run(request, lambda: self._read(upload))).record
        scene = scene_of("", Record(ocr=record.ocr))
        for page in scene["pages"]:
            page["size"] = page["size"][0], page["size"][1] * upload.stretch
        return JSONResponse({"scene": scene if record.ocr else None, "notice": _notice(record.ocr)})

    async def answer(self, request: Request) -> Response:
        """The body is one question."""
        upload = self._upload(request)
        question = (await _body(request, MAX_QUESTION, "The question is too long.")).decode(errors="replace")
        answer = await self.reader.run(request, lambda: self._read(upload).ask(question))
        return JSONResponse(asdict(answer) | {"marks": answer_marks(answer.words, self._read(upload).record.ocr)})

    def _upload(self, request: Request) -> Upload:
        if upload := self.uploads.get(request.path_params["key"]):
            return upload
        raise HTTPException(410, "The server no longer has this photo. Choose it again.")

    def _read(self, upload: Upload) -> Photo:
        upload.photo = upload.photo or self.model.read(upload.content)
        return upload.photo


def _notice(ocr: Ocr | None) -> str:
    if ocr and ocr.unread:
        return unread_note("this image")
    return "No text was found in this image, so no answer can be read from it." if ocr and not ocr.tokens else ""


async def _body(request: Request, limit: int, too_large: str) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise HTTPException(413, too_large)
    return bytes(body)


def _refused(request: Request, error: UserError) -> Response:
    """Of an unreadable image only the reason is sent, since the page knows the file's name."""
    if isinstance(error, UnreadableImage):
        return PlainTextResponse(error.reason, 415)
    return PlainTextResponse(str(error), 422)
