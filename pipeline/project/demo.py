"""Every project starts with the demo's `params.yaml`. Its tiny model must not be trained on a user's own questions."""

from collections.abc import Collection

from m4c.pipeline.base.errors import say
from m4c.pipeline.base.settings import Section, build_settings, flat, load_settings


def without_demo_sizes[S: Section](settings: S, given: Collection[str]) -> S:
    """Settings that still have the demo's values get their defaults back, but for those that are `given`."""
    schema = type(settings)
    default, demo = (flat(each.model_dump()) for each in (schema(), load_settings(schema, "demo")[0]))
    values = settings.model_dump(exclude_unset=True)
    now = flat(values)
    keys = [key for key in now if now[key] == demo.get(key) != default.get(key) and key not in ("data.name", *given)]
    for key in keys:
        *sections, last = key.split(".")
        section = values
        for name in sections:
            section = section[name]
        del section[last]
    if keys:
        say(f"These are not the demo's questions, so {', '.join(keys)} take their defaults.")
        say('To train with those values, name them with --set, or set data.name to "" in params.yaml.')
    return build_settings(schema, values, "the settings")
