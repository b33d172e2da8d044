"""What exports usually call their columns, and how names are compared."""

import re
import unicodedata
from collections.abc import Iterable

MACHINE = (
    *("machine", "machineid", "machinename", "machineno", "asset", "assetid", "assetname"),
    *("assetnum", "equipment", "equipmentid", "equipmentname", "device", "deviceid", "devicename"),
)
TIME = ("time", "timestamp", "datetime", "ts", "date", "epoch", "cycle", "cycles")
TAG = (
    *("tag", "tagname", "tagid", "tagpath", "signal", "signalname", "field", "metric", "variable"),
    *("parameter", "point", "pointname", "entityid"),
)
# Such a column tells signals apart only beside a plain `value`; else it may name machines.
TAG_OR_MACHINE = ("sensor", "sensorid", "sensorname", "channel", "item", "measurement", "key")
VALUE = (
    *("value", "val", "reading", "tagvalue", "numericvalue", "v", "wert", "messwert", "valeur"),
    *("valor", "valore", "waarde"),
)
UNIT = ("unit", "units", "uom", "engunits", "engineeringunits")
QUALITY = ("quality", "opcquality", "status", "statuscode")
KIND = ("kind", "eventtype", "event", "worktype", "ordertype", "workordertype", "maintenancetype")


def fold(name: str) -> str:
    """Equal for names that differ only in letter case, outer spaces or the form of a letter."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def bare(name: str) -> str:
    """`Time Stamp (UTC)` and `_timestamp` are both `timestamp`."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", fold(name))


def find_named(columns: Iterable[str], names: Iterable[str]) -> str | None:
    """The column whose bare name comes first in `names`, if any."""
    by_name = {bare(column): column for column in reversed(list(columns))}
    return next((by_name[name] for name in names if name in by_name), None)
