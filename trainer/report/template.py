"""Fills in a report's HTML template. Every report extends `base.html`."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined

_FLAG = re.compile(r"(--[a-z][a-z-]+(?: '[^']*'| \d+(?:\.\d+)?[smhd]?)?)")


def render(template: str, **values: object) -> str:
    """`template` is a path within `trainer/`."""
    jinja = Environment(
        loader=PackageLoader("trainer", "."),
        autoescape=True,  # names and notes are the user's text
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    jinja.filters["split_at_flags"] = _FLAG.split
    return jinja.get_template(template).render(values)
