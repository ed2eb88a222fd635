"""`Model` in a service."""

import io
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from m4c.model import Model
from m4c.pipeline.base.errors import UserError
from tests.model.tiny import QUESTIONS

SAYS, IS_THERE = QUESTIONS[1:]


@pytest.fixture(scope="module")
def model(project):
    return Model.load(project.model)


def test_every_kind_of_image_gives_the_same_answer(model, project):
    path = project.photos / "stop.png"
    with path.open("rb") as file:
        kinds = [str(path), path.read_bytes(), file, io.BytesIO(path.read_bytes()), np.asarray(Image.open(path))]
        assert model.ask(kinds, SAYS) == [model.ask(path, SAYS)] * 5


def test_lists_give_lists(model, project):
    photos = [project.photos / "stop.png", project.photos / "exit.png"]
    table = [[answer.answer for answer in row] for row in model.ask(photos, [SAYS, IS_THERE])]
    assert table == [["STOP", "yes"], ["EXIT", "yes"]]
    assert model.ask([], SAYS) == model.ask(photos[0], []) == []


@pytest.mark.parametrize(
    "image, question, message",
    [
        (np.zeros((2, 8, 8, 3), np.uint8), SAYS, "give a list"),
        (np.zeros((8, 8, 3)), SAYS, "uint8"),
        (io.StringIO("text"), SAYS, "'rb'"),
        (b"not a picture", SAYS, "Cannot read"),
        (b"", [SAYS, " "], "A question must"),
    ],
)
def test_a_wrong_input_is_named(model, image, question, message):
    with pytest.raises(UserError, match=message):
        model.ask(image, question)


def test_threads_share_a_model_from_its_first_call(project):
    model, photos = Model.load(project.model), sorted(project.photos.iterdir())
    images = [*photos, *(path.read_bytes() for path in photos), *photos[:4]]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda image: model.ask(image, SAYS), images))
    assert together == model.ask(images, SAYS)


def test_only_a_path_s_results_are_cached(project, monkeypatch):
    path, results = project.photos / "stop.png", Path(os.environ["M4C_CACHE"], "results")
    first = Model.load(project.model, cache=False).ask([path, path.read_bytes()], SAYS)[0]
    assert Model.load(project.model).ask(path.read_bytes(), SAYS) == first and not results.exists()
    Model.load(project.model).read(path)
    monkeypatch.delattr("m4c.pipeline.stages.extractor.Extractor.engine")
    assert Model.load(project.model).ask(path, SAYS) == first


HOST = """
import json, os, resource, sys
import cv2, torch

def state():
    return [torch.get_num_threads(), cv2.getNumThreads(), resource.getrlimit(resource.RLIMIT_NOFILE), dict(os.environ)]

torch.set_num_threads(3)
before = state()
from m4c.model import Model
assert Model.load(sys.argv[1]).ask(sys.argv[2], sys.argv[3]).answer == "STOP"
print(json.dumps([before, state()]))
"""


def test_the_host_s_process_is_left_alone(project):
    ours = ("DVC_", "HF_HUB_DISABLE_TELEMETRY", "OPENVINO_", "ORT_", "OMP_WAIT")  # in case this process has set them
    environment = {key: value for key, value in os.environ.items() if not key.startswith(ours)}
    command = [sys.executable, "-c", HOST, project.model, project.photos / "stop.png", SAYS]
    before, after = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
    assert after == before
