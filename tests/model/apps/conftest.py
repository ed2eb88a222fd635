import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.records import Record
from m4c.pipeline.store.writer import write_store
from tests.extraction import sign
from tests.markup import FILE_NAME, MARKUP
from tests.model.apps.pages import page_data, write_lines
from tests.model.tiny import QUESTIONS, tiny_record


@pytest.fixture(scope="session")
def awkward(project, run, tmp_path_factory):
    """A report with every outcome, and markup in a question, a type, a word and a file name."""
    folder, store = tmp_path_factory.mktemp("private folder"), Store(project.store)
    records = [(name, store.read(name)) for name in store.names]
    for name, tokens in ((FILE_NAME, [MARKUP]), ("long 7.png", [f"w{n}" for n in range(600)] + ["Zürich"])):
        made = tiny_record(tokens, np.random.default_rng(0))
        records.append((name, Record(ocr=made.ocr, words=made.words)))
    reason = f"it is damaged (cannot open '{folder}/broken.png')"
    write_store(folder / "store", records, store.recipes, failures={"broken.png": reason})
    (folder / "photos").mkdir()
    for name in ("stop.png", FILE_NAME):
        sign("STOP").save(folder / "photos" / name)
    says, there = QUESTIONS[1:]
    rows = [
        {"image": "stop.png", "question": says, "answer": "stop"},
        {"image": "stop.png", "question": says, "answers": ["stop"] * 2 + ["halt"] * 8},
        {"image": "sale.png", "question": there, "answer": "sale now"},  # given, but it says yes
        {"image": "exit.png", "question": there, "answer": "no"},
        {"image": "open.png", "question": says, "answer": "closed 7"},
        {"image": "long 7.png", "question": says, "answer": "w599"},
        {"image": "broken.png", "question": says, "answer": "stop"},
        {"image": FILE_NAME, "question": MARKUP, "type": MARKUP},
    ]
    questions, page = write_lines(rows, folder / "q.jsonl"), folder / "report.html"
    model = shutil.copytree(project.model, folder / "model")
    inputs = "--model", model, "--features", folder / "store", "--questions", questions
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("M4C_CACHE", str(project.cache))
        patch.chdir(tmp_path_factory.mktemp("elsewhere"))
        result = run("report", *inputs, "--images", folder / "photos", "--out", page)
    return SimpleNamespace(folder=folder, inputs=inputs, page=Path(page), result=result, data=page_data(page))
