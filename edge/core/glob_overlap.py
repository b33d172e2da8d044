"""Finds a pattern on machine ids that earlier patterns leave nothing to match."""

from collections.abc import Sequence

_MAX_STATES = 20_000  # past this, the pattern is given the benefit of the doubt
_OTHER = ""  # stands for every character that no pattern names
_Places = frozenset[tuple[int, int]]  # which patterns an id can still fit, and how far into each


def shadowed_by(pattern: str, earlier: Sequence[str]) -> list[int]:
    """The earlier patterns that between them take every id that fits this one, if they do.

    Runs all patterns at once over every possible id, as one finite automaton.
    """
    patterns, own = [*earlier, pattern], len(earlier)

    def past_stars(places: set[tuple[int, int]]) -> _Places:
        for number, at in list(places):
            while patterns[number][at : at + 1] == "*":
                places.add((number, at := at + 1))
        return frozenset(places)

    takers: set[int] = set()
    seen: set[_Places] = set()
    waiting = [past_stars({(number, 0) for number in range(own + 1)})]
    while waiting:
        ahead = [(n, at, patterns[n][at]) for n, at in waiting.pop() if at < len(patterns[n])]
        for letter in {_OTHER, *(wanted for *_, wanted in ahead)} - {"*", "?"}:
            moved = {(n, at + (c != "*")) for n, at, c in ahead if c in ("*", "?", letter)}
            places = past_stars(moved)
            if places in seen or all(number != own for number, _ in places):
                continue
            if (own, len(pattern)) in places:
                takers.add(min(number for number, at in places if at == len(patterns[number])))
            if own in takers or len(seen) >= _MAX_STATES:
                return []
            seen.add(places)
            waiting.append(places)
    return sorted(takers)
