"""Fills in a report's HTML template."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined


def render(package: str, file: str, **values: object) -> str:
    # Machine and signal names are the user's text, so everything is escaped.
    jinja = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return jinja.from_string((files(package) / file).read_text("utf-8")).render(values)
