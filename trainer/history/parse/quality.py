"""Reads a column of quality codes or words."""

import logging
import re
from itertools import compress

import numpy as np

from edge.core.arrays import Flags, Ints
from edge.core.errors import UserError
from edge.core.values import GoodQualities, is_good, likely_good
from edge.core.wording import short_list
from trainer.history.files.table import Table
from trainer.history.spelling.column_names import bare

# Words, and OPC UA's uncertain and bad codes, unsigned or signed.
_KNOWN_BAD = (
    *("bad*", "uncertain*", "questionable*", "invalid*", "fail*", "error*", "false"),
    *("no data*", "nodata*", "not good*", "notgood*", (2**30, np.inf), (-(2**31), -(2**30))),
)
# A `status` may be the machine's, and say nothing against the value.
_STATES = ("run*", "stop*", "start*", "idle", "standby", "auto*", "manual", "active", "online")
_TRUE_IS_GOOD = re.compile("(?<!in)valid|good|ok$|success|qual|^q$|^qc$|status|(?<!un)gültig")

log = logging.getLogger("forewarn")


def bad_quality(table: Table, column: str, wanted: Flags) -> Flags:
    """Those of the `wanted` rows whose quality is not known to be good."""
    qualities, codes = table.categories(column)
    counts = np.bincount(codes[wanted], minlength=len(qualities))
    good = table.settings.good or _likely_good(column, qualities, counts)
    bad = np.array([not is_good(quality, good) for quality in qualities]) & (counts > 0)
    if bad.any():
        problem = (
            f"{column} {short_list(map(repr, compress(qualities, bad)))} is not known to mean "
            "good, so those values are missing; in the config, under [history], `good` lists what "
            f"does (or, if the column is no quality, give --ignore {column!r})"
        )
        if bad[counts > 0].all():
            raise UserError(f"{table.name}: {problem}")
        log.warning("%s", problem)
    rows: Flags = bad[codes] & wanted
    return rows


def _likely_good(column: str, qualities: list[str], counts: Ints) -> GoodQualities:
    good, usual = likely_good(qualities, counts), qualities[counts.argmax()]
    if usual.lower() in ("false", "no") and not _TRUE_IS_GOOD.search(bare(column)):
        return (False,)  # a flag such as `Questionable`
    if any(is_good(quality, good) for quality in compress(qualities, counts) if quality):
        return good
    # `is_good` only matches a list, which need not be of the good ones.
    if is_good(usual, _STATES):  # or empty
        return *good, *_STATES
    if is_good(usual, _KNOWN_BAD) or 3 * counts.max() < 2 * counts.sum():
        return good
    log.warning(
        "%s is mostly %r, which is taken to mean good; if it does not, list what does as `good` "
        "under [history] in the config",
        *(column, usual),
    )
    return *good, usual
