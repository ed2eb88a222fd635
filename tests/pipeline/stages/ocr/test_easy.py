import os
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from importlib import metadata
from pathlib import Path

import pytest

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.stages import ocr
from m4c.pipeline.stages.ocr.settings import OcrSettings
from tests.lettering import lettered


@pytest.fixture
def easyocr():
    return pytest.importorskip("easyocr")


@pytest.fixture
def weights(easyocr):
    if not os.environ.get("M4C_TEST_EASYOCR"):
        pytest.skip("set M4C_TEST_EASYOCR to the folder that `python -m benchmarks.easyocr_weights DIR` fills")
    return Path(os.environ["M4C_TEST_EASYOCR"])


def test_without_the_package_the_message_says_how_to_install_it(monkeypatch):
    version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: version(name + "-absent"))
    with pytest.raises(UserError, match="pip install easyocr"):
        ocr.identity(OcrSettings(engine="easy"))


def test_identity_follows_the_set_of_languages(easyocr, tmp_path):
    def identity(*languages, file=""):
        return ocr.identity(OcrSettings(engine="easy", languages=list(languages), file=file))

    assert identity("en") != identity("en", "fr") == identity("fr", "en", file=str(tmp_path))
    with pytest.raises(UserError, match="nowhere, which is not a folder"):
        identity("en", file="nowhere")


@pytest.mark.parametrize(
    ("languages", "message"),
    [
        (["en"], r"lacks english_g2\.pth"),
        (["en", "fr", "de"], r"lacks latin_g2\.pth"),
        (["ru", "en"], r"lacks cyrillic_g2\.pth"),
        (["english"], "english.* is not supported"),
        (["ja", "fr"], "only compatible with English"),
    ],
)
def test_the_languages_choose_the_weights(easyocr, tmp_path, languages, message):
    (tmp_path / "craft_mlt_25k.pth").touch()
    with pytest.raises(UserError, match=message):
        ocr.load(OcrSettings(engine="easy", languages=languages, file=str(tmp_path)), "cpu", 1)


def test_other_files_are_refused_unread_and_kept(easyocr, tmp_path):
    for name in ("craft_mlt_25k.pth", "english_g2.pth"):
        (tmp_path / name).write_text("half a download")
    with pytest.raises(UserError, match=r"craft_mlt_25k\.pth: this is not EasyOCR's own file"):
        ocr.load(OcrSettings(engine="easy", file=str(tmp_path)), "cpu", 1)
    assert (tmp_path / "craft_mlt_25k.pth").read_text() == "half a download"


@pytest.mark.easyocr
def test_weights_are_downloaded_from_the_addresses_that_easyocr_lists(easyocr, weights, tmp_path, monkeypatch):
    models = (easyocr.config.detection_models["craft"], easyocr.config.recognition_models["gen2"]["english_g2"])
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        for model in models:
            with zipfile.ZipFile(tmp_path / f"{model['filename']}.zip", "w") as archive:
                archive.write(weights / model["filename"], model["filename"])
            monkeypatch.setitem(model, "url", f"http://127.0.0.1:{server.server_port}/{model['filename']}.zip")
        threading.Thread(target=lambda: [server.handle_request() for _ in models], daemon=True).start()
        engine = ocr.load(OcrSettings(engine="easy"), "cpu", 1)
    assert engine.read(lettered(["STOP"])[0]).tokens == ["STOP"]
