"""One tiny model that reads real photos, and a browser."""

import csv
import shutil
from types import SimpleNamespace

import pytest

from tests.extraction import QUICK, sign
from tests.model.tiny import QUESTIONS, tiny_model
from tests.vectors import tiny_vectors

SIGNS = {"stop": "STOP", "exit": "EXIT", "open": "OPEN", "cafe": "Joe's Cafe", "price": "1,000", "sale": "SALE NOW"}
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def project(tmp_path_factory, run):
    """Signs, their store from the real OCR, and a model that has learnt to copy them."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "photos").mkdir()
    rows = [("image", "question", "answer")]
    for name, text in SIGNS.items():
        sign(text).save(folder / "photos" / f"{name}.png")
        rows += [(f"{name}.png", QUESTIONS[1], text), (f"{name}.png", QUESTIONS[2], "yes")]
    with (folder / "questions.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("M4C_CACHE", str(folder / "cache"))
        patch.chdir(folder)
        vectors = f"words.file={tiny_vectors(folder / 'vectors.bin')}"
        run("extract", "--images", "photos", "--out", "store", "--workers", 1, *QUICK, "--set", vectors)
        own = ["train.validate_every=60", "model.m4c.uncut=false"]  # so that a report has words that were not given
        model = tiny_model(folder, folder / "store", folder / "questions.csv", *own)
    paths = {name: folder / name for name in ("photos", "store", "cache")}
    return SimpleNamespace(model=model, questions=folder / "questions.csv", **paths)


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


@pytest.fixture
def tab(browser):
    """A page that must raise no error, run no text as script, and ask no other host for anything."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 800}), []
    own = ("file:", "data:", "blob:", "http://127.0.0.1:")
    page.set_default_timeout(60_000)
    page.route(lambda url: not url.startswith(own), lambda route: (faults.append(route.request.url), route.abort()))
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    yield page
    assert page.evaluate("window.ran") is None
    assert page.locator("#injected").count() == 0
    page.close()
    assert faults == []
