"""What exports usually call their columns, and how names are compared."""

import re
import unicodedata
from collections.abc import Iterable

MACHINE = (
    *("machine", "machineid", "machinename", "machineno", "asset", "assetid", "assetname"),
    *("assetnum", "equipment", "equipmentid", "equipmentname", "device", "deviceid", "devicename"),
)
# Only offered in a draft, as some of these may be a place that holds several machines.
ASSET = (
    *MACHINE,
    "functionallocation",
    "funcloc",
    "equipmentno",
    "assetno",
    "assettag",
    "location",
)
TIME = ("time", "timestamp", "datetime", "ts", "date", "epoch", "cycle", "cycles")
TAG = (
    *("tag", "tagname", "tagid", "tagpath", "signal", "signalname", "field", "metric", "variable"),
    *("parameter", "point", "pointname", "entityid", "tagindex", "varname", "variablename"),
    *("parametername", "metricname", "datapoint", "nodeid", "itemid", "itemname"),
)
# Such a column tells signals apart only beside a plain `value`; else it may name machines.
TAG_OR_MACHINE = ("sensor", "sensorid", "sensorname", "channel", "item", "measurement", "key")
VALUE = (
    *("value", "val", "reading", "tagvalue", "numericvalue", "v", "wert", "messwert", "valeur"),
    *("valor", "valore", "waarde"),
)
UNIT = ("unit", "units", "uom", "engunits", "engineeringunits")
QUALITY = ("quality", "opcquality", "validity", "status", "statuscode", "valid", "q")
MILLISECONDS = ("ms", "msec", "millis", "millitm", "millisecond", "milliseconds")
KIND = ("kind", "eventtype", "event", "worktype", "ordertype", "workordertype", "maintenancetype")

_VALUE = re.compile(r"value|wert$|^(column\d+|avg|average|mean|data|result|state|measurement)$")
_QUALITY = re.compile(r"(quality|qualität|qualité|calidad|validity|gültigkeit)(code|flag|id)?\d*$")
_QUANTITY = re.compile(
    "temp|vib|current|speed|flow|power|volt|level|torque|rpm|humid|amps|freq|energy|accel|veloc|"
    "ambient|druck(?!er)|strom|drehzahl|leistung|spannung|schwing|durchfluss|"
    r"(?<!com)press(?!e|[\W_]*\w?\d*$)|[\W_]press$|load(?!er)|heat(?!er|.?ex|.?pump)"  # no machines
)
_EQUIPMENT = re.compile(
    r"(pump|motor|engine|bearing|turbine|compressor|fan|unit)(id|no|nr|number|name)?"
)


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


def words_of(name: str) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", fold(name))


def is_value_name(name: str) -> bool:
    """Whether a title says only that it holds values, and not of what."""
    return bare(name) in VALUE or bool(_VALUE.search(bare(name)))


def is_quality_name(name: str) -> bool:
    return bare(name) in QUALITY or bool(_QUALITY.search(bare(name)))


def names_equipment(name: str) -> re.Match[str] | None:
    """Its groups are the sort of equipment, and any word for an id."""
    return _EQUIPMENT.fullmatch(bare(name))


def names_a_quantity(name: str) -> bool:
    return bool(_QUANTITY.search(fold(name)))
