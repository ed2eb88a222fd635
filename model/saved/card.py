"""The model card, in the form that Hugging Face shows."""

from m4c.model.saved.folder import SavedModel

CARD = """\
---
library_name: m4c
pipeline_tag: visual-question-answering
---

# {network} for questions about photos

```python
from m4c.model import Model

model = Model.load("this folder, or its Hugging Face id")
print(model.ask("photo.jpg", "what does the sign say?").answer)
```

| | |
|---|---|
{rows}

Scores are from the validation questions on which this model was chosen, so expect a little less on new ones.
The model can only copy what the OCR reads. `config.json` holds every setting.
"""


def model_card(model: SavedModel) -> str:
    facts = {"Parameters": f"{sum(parameter.numel() for parameter in model.network.parameters()):,}"}
    for name, title in (("accuracy", "Validation accuracy"), ("anls", "Validation ANLS")):
        if name in model.training:
            facts[title] = f"{model.training[name]:.3f}"
    for stage, recipe in model.recipes.items():
        facts[f"`{stage}` features"] = ", ".join(f"{key}: {value}" for key, value in recipe.identity.items())
    rows = "\n".join(f"| {title} | {value} |" for title, value in facts.items())
    return CARD.format(network=model.network.settings.network.upper(), rows=rows)
