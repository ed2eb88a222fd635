import signal
import socket
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest
import requests

from m4c.model import Model
from m4c.model.apps.serve.server import MAX_UPLOAD, responder
from tests.extraction import until
from tests.markup import FILE_NAME, MARKUP
from tests.model.tiny import QUESTIONS


def test_without_gradio_it_says_what_to_install(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "gradio", None)
    assert "[serve]" in run("serve", fails=True)


def test_questions_about_one_photo_share_one_extraction(project):
    model = Mock(wraps=Model.load(project.model))
    respond, upload = responder(model), {"path": str(project.photos / "stop.png")}
    assert respond(upload, "\n\n".join(QUESTIONS)).count('class="answer"') == 3
    assert "<b>STOP</b>" in respond(upload, QUESTIONS[1])
    assert model.read.call_count == 1
    assert "Drop in a photo" in respond(None, "what?")
    assert "between 1 and 20" in respond(upload, " ") == respond(upload, "what?\n" * 21)
    assert "10,000 characters" in respond(upload, "?" * 10_001)


@pytest.mark.browser
def test_the_page_answers_and_the_server_does_nothing_else(project, spawn, tab, tmp_path, monkeypatch):
    if find_spec("gradio") is None:
        pytest.skip("Gradio is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    Path("temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    server, address = spawn("serve", "--model", project.model, "--port", port), f"http://127.0.0.1:{port}"
    assert any(address in line for line in server.stderr)
    sockets = psutil.Process(server.pid).net_connections()
    assert {end.ip for one in sockets for end in (one.laddr, one.raddr) if end} == {"127.0.0.1"}

    def ask(content, questions):
        with tab.expect_response(lambda response: "/file=" in response.url) as preview:
            tab.set_input_files("input[type=file]", {"name": FILE_NAME, "mimeType": "image/png", "buffer": content})
        assert preview.value.ok
        tab.get_by_role("textbox").fill(questions)
        tab.get_by_role("button", name="Ask").click()

    tab.goto(address)
    ask((project.photos / "stop.png").read_bytes(), f"{QUESTIONS[1]}\n{MARKUP}")
    assert tab.locator(".answer b").first.inner_text() == "STOP"
    assert tab.locator(".answer span").all_inner_texts() == [QUESTIONS[1], MARKUP]
    until(lambda: tab.locator(".marked").evaluate("image => image.naturalWidth") == 800)
    assert tab.locator("#injected").count() == 0
    tab.get_by_label("Remove Image").click()
    tab.wait_for_selector(".waiting")
    ask(b"not a picture", "what?")
    assert tab.locator(".problem").inner_text().startswith(f"Cannot read {FILE_NAME}: it is not a JPEG")

    check_guards(address, next(Path("temporary").glob("m4c-uploads-*")).resolve())
    server.send_signal(signal.SIGTERM)
    assert server.wait(60) == 0 and not list(Path("temporary").glob("m4c-uploads-*"))


def check_guards(address, uploads):
    private = uploads.parent / "private.png"
    private.write_text("private")
    with socket.create_server(("127.0.0.1", 0)) as other:
        elsewhere = f"http://127.0.0.1:{other.getsockname()[1]}/a.png"
        for path in (str(private), f"{uploads}/..%2Fprivate.png", elsewhere):
            assert requests.get(f"{address}/gradio_api/file={path}").status_code == 403
            upload = {"path": path.replace("%2F", "/"), "meta": {"_type": "gradio.FileData"}}
            event = {"data": [upload, "what?"], "fn_index": 0, "session_hash": "a"}
            assert requests.post(f"{address}/gradio_api/queue/join", json=event).status_code == 403
        assert requests.get(f"{address}/gradio_api/proxy={elsewhere}").status_code == 403
    assert requests.get(address, headers={"Host": "other.invalid"}).status_code == 403
    assert (
        requests.post(f"{address}/gradio_api/upload", files={"files": ("a.png", bytes(MAX_UPLOAD + 1))}).status_code
        == 413
    )
