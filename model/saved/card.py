"""The model card, in the form that Hugging Face shows."""

from typing import Any

from m4c.pipeline.base.parts import is_own

CARD = """\
---
library_name: m4c
pipeline_tag: visual-question-answering
---

# {network} for questions about photos

```python
from m4c.model import Model

model = Model.load("this folder, or its Hugging Face id"{parts})
print(model.ask("photo.jpg", "what does the sign say?").answer)
```

| | |
|---|---|
{rows}

Scores are from the validation questions on which this model was chosen, so expect a little less on new ones.
{labels}`config.json` holds every setting.
"""
MODEL_LABELLED = (
    "{:,} of its training and validation questions were model-labelled: another model answered them, and no person "
    "checked the answers. On such questions a score measures agreement with that model.\n"
)


def model_card(config: dict[str, Any], parameters: int, parts: list[str]) -> str:
    """`parts` are the users' own classes that the model needs."""
    training, network = config["training"], config["model"]["network"]
    facts = {"Parameters": f"{parameters:,}"}
    for name, title in (("accuracy", "Validation accuracy"), ("anls", "Validation ANLS")):
        if name in training:
            facts[title] = f"{training[name]:.3f}"
    for stage, recipe in config["features"].items():
        facts[f"`{stage}` features"] = ", ".join(f"{key}: {value}" for key, value in recipe["identity"].items())
    return CARD.format(
        network=network if is_own(network) else network.upper(),
        parts=f", parts={parts}" if parts else "",
        rows="\n".join(f"| {title} | {value} |" for title, value in facts.items()),
        labels=MODEL_LABELLED.format(training["model_labelled"]) if training.get("model_labelled") else "",
    )
