"""What exports usually call their columns, and how names are compared."""

import re
import unicodedata
from collections.abc import Iterable

MACHINE_NAMES = (
    *("machine", "machineid", "machinename", "machineno", "asset", "assetid", "assetname"),
    *("assetnum", "equipment", "equipmentid", "equipmentname", "device", "deviceid", "devicename"),
)
TIME_NAMES = ("time", "timestamp", "datetime", "ts", "date", "epoch", "cycle", "cycles")
TAG_NAMES = (
    *("tag", "tagname", "tagid", "tagpath", "signal", "signalname", "field", "metric", "variable"),
    *("parameter", "point", "pointname", "entityid"),
)
# Such a column tells signals apart only beside a plain `value`; else it may name machines.
TAG_OR_MACHINE_NAMES = ("sensor", "sensorid", "sensorname", "channel", "item", "measurement", "key")
VALUE_NAMES = (
    *("value", "val", "reading", "tagvalue", "numericvalue", "v", "wert", "messwert", "valeur"),
    *("valor", "valore", "waarde"),
)
UNIT_NAMES = ("unit", "units", "uom", "engunits", "engineeringunits")
QUALITY_NAMES = ("quality", "opcquality", "status", "statuscode")
KIND_NAMES = (
    "kind",
    "eventtype",
    "event",
    "worktype",
    "ordertype",
    "workordertype",
    "maintenancetype",
)


def fold(name: str) -> str:
    """Equal for names that differ only in letter case, outer spaces or the form of a letter."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def bare(name: str) -> str:
    """`Time Stamp (UTC)` and `_timestamp` are both `timestamp`."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", fold(name))


def find_named(columns: Iterable[str], names: Iterable[str]) -> str | None:
    """The column that has the earliest of these names."""
    by_name = {bare(column): column for column in reversed(list(columns))}
    return next((by_name[name] for name in names if name in by_name), None)
