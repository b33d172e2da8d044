"""A figure beside its target."""

from typing import NamedTuple


class Row(NamedTuple):
    case: str
    figure: str
    target: str
    met: bool | None  # None where there is no target


def show(rows):
    """As Markdown, each row as soon as it is measured."""
    print("| Case | Figure | Target | |\n|---|---|---|---|")
    for case, figure, target, met in rows:
        verdict = "" if met is None else "met" if met else "**missed**"
        print(f"| {case} | {figure} | {target} | {verdict} |", flush=True)
