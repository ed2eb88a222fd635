from m4c.model.networks.m4c.start.pretrained import LAYER, Encoder  # noqa: F401
