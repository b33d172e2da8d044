"""Takes cuts from a random forest's splits, which a small network is slow to find by itself."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from msgspec.structs import replace
from sklearn.ensemble import RandomForestClassifier

from edge.core.arrays import Flags, Floats
from edge.model.tabular_features import Cut, Input

_MOST_CUTS, _MOST_PAIRED = 32, 10
_TREES, _MOST_PER_CLASS = 40, 10_000
_SAME_WITHIN = 0.1  # standard deviations


def find_cuts(
    values: Floats, inputs: Sequence[Input], positive: Flags, rng: np.random.Generator
) -> list[Cut]:
    """On single inputs, and on the differences and products of the most useful numbers."""
    kinds = (np.flatnonzero(kind) for kind in (positive, ~positive))
    rows = np.concatenate([rng.permutation(kind)[:_MOST_PER_CLASS] for kind in kinds])
    values, positive = values[rows], positive[rows]
    singles = [Cut(place, "", place) for place in range(len(inputs))]
    numbers = [place for place, item in enumerate(inputs) if item.category is None]
    if len(numbers) > _MOST_PAIRED:
        best = (cut.first for cut in _best_cuts(singles, values, positive, rng))
        numbers = [place for place in dict.fromkeys(best) if place in numbers][:_MOST_PAIRED]
    pairs = [Cut(a, operator, b) for operator in "-*" for a, b in combinations(numbers, 2)]
    return _best_cuts(singles + pairs, values, positive, rng)[:_MOST_CUTS]


def _best_cuts(
    options: Sequence[Cut], values: Floats, positive: Flags, rng: np.random.Generator
) -> list[Cut]:
    measured = np.column_stack([cut.measure(values) for cut in options])
    mean, spread = measured.mean(axis=0), measured.std(axis=0) + 1e-30
    forest = RandomForestClassifier(
        _TREES, max_features=0.3, min_samples_leaf=2, random_state=int(rng.integers(2**31))
    ).fit((measured - mean) / spread, positive)
    # Per cut: the impurity that it removed, and that times its place.
    found: dict[tuple[int, int], Floats] = defaultdict(lambda: np.zeros(2))
    for tree in (estimator.tree_ for estimator in forest.estimators_):
        mass, place = tree.weighted_n_node_samples * tree.impurity, tree.threshold
        gain = np.maximum(mass - mass[tree.children_left] - mass[tree.children_right], 1e-9)
        for node in np.flatnonzero(tree.feature >= 0):
            key = int(tree.feature[node]), round(place[node] / _SAME_WITHIN)
            found[key] += gain[node], gain[node] * place[node]
    return [
        replace(options[n], at=float(mean[n] + spread[n] * moment / gain), spread=float(spread[n]))
        for (n, _), (gain, moment) in sorted(found.items(), key=lambda item: -item[1][0])
    ]
