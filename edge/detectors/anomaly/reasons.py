"""An anomaly in words: which signals are out, and what they should read."""

from collections.abc import Mapping, Sequence

import numpy as np

from edge.core.alerts import Explanation, Reason
from edge.core.arrays import Floats
from edge.detectors.anomaly.scoring import CLEAR_AT
from edge.model.attribution import in_words

_MOST_REASONS, _MOST_IN_TEXT = 3, 2


def explanation(shown: Floats, names: Sequence[str], units: Mapping[str, str]) -> Explanation:
    """`shown` is what `judge` gave for one sample."""
    level, value, expected, given = shown.T.tolist()
    # Undoing the level's ceiling tells a signal that is far out from one that is just out.
    weight = np.where(shown[:, 0] >= CLEAR_AT, shown[:, 0] / (1.01 - shown[:, 0]), 0)
    reasons, clauses = [], []
    for slot in np.argsort(-weight, kind="stable")[:_MOST_REASONS].tolist():
        if level[slot] >= CLEAR_AT:
            name, share = names[slot], round(float(weight[slot] / weight.sum()), 3)
            reason = Reason(
                name, value[slot], float(f"{expected[slot]:.6g}"), units.get(name), share
            )
            partner = f" for this {names[int(given[slot])]}" if given[slot] >= 0 else ""
            reasons.append(reason)
            clauses.append(in_words(reason) + partner)
    return Explanation(f"Not running as normal: {' and '.join(clauses[:_MOST_IN_TEXT])}.", reasons)
