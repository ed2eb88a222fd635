from m4c.model.networks.m4c.start.mmf import MODULES, from_mmf  # noqa: F401
