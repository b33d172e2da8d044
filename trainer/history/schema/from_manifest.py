"""Stores how a history was read in a model's manifest, and applies that to later files."""

import logging
import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from edge.config.history import HistoryConfig
from edge.model.manifest import Columns
from trainer.history.files.table import Table
from trainer.history.schema.roles import LongColumns
from trainer.history.schema.tags import TagMap, TagMeaning
from trainer.history.spelling.column_names import fold

log = logging.getLogger("forewarn")


def to_store(
    roles: Columns, settings: HistoryConfig, tags: TagMap, long: LongColumns | None
) -> Columns:
    return replace(
        roles,
        missing=tuple(filter(math.isfinite, np.ravel(settings.missing).tolist())),
        counter=settings.time_format == "counter",
        tag=long.tag if long else None,
        value=long.value if long else None,
        tags=dict(tags.listed),
        tag_pattern=tags.pattern,
        max_age=settings.max_age,
    )


def stored_settings(table: Table, model: Columns) -> HistoryConfig:
    """The table's settings, with the model's in place of flags that were not given."""
    given = table.settings
    if given.missing == () and model.missing:
        log.info("as in training, --missing %s", ",".join(f"{n:.15g}" for n in model.missing))
        given = replace(given, missing=model.missing)
    long = model.tag and model.value and table.find(model.tag) and table.find(model.value)
    if long and not (given.tag or given.value):
        given = replace(given, tag=model.tag, value=model.value)
    return replace(
        given,
        time_format=given.time_format or ("counter" if model.counter else None),
        max_age=model.max_age if given.max_age is None else given.max_age,
    )


def stored_tags(table: Table, model: Columns, signals: Sequence[str]) -> TagMap:
    """The model's tag table and pattern, unless this table names its signals directly."""
    tags = TagMap({tag: TagMeaning(*meant) for tag, meant in model.tags.items()}, model.tag_pattern)
    if not tags:
        return tags
    wanted = set(map(fold, signals))
    cells = (cell for name in table.columns for cell in table.sample(name))
    for text in (*table.columns, *cells):
        meaning = tags.meaning(text)
        if meaning and fold(meaning.signal) in wanted and fold(text) not in wanted:
            log.info("tags are read as in training")
            return tags
    return TagMap({}, None)
