"""Fits the ready model's `weights.json` again. Do so after a change to its prompt, search or clues."""

from tqdm import tqdm

from benchmarks.ready_sets import for_fitting
from benchmarks.ready_weights import Case, fit_weights
from benchmarks.timing import Options, Result
from m4c.model import Model
from m4c.model.networks.network import Example
from m4c.model.networks.vlm.choice import WEIGHTS
from m4c.model.networks.vlm.network import Ready
from m4c.pipeline.base.files import write_json


def run(options: Options) -> Result:
    model, cases = Model.load("ready", options.device), []
    network = model.answerer.network
    assert isinstance(network, Ready)
    for asked in tqdm(list(for_fitting(options)), "images"):
        record = model.read(asked.path).record
        for question in asked.questions:
            example = Example(question, record)
            passage = network.passages(example)[0]
            cases.append(Case(question.text, question.answers, passage, network.written(example, passage)))
    write_json(WEIGHTS, fit_weights(cases))
    return {"questions": len(cases), "written": str(WEIGHTS)}
