"""What the names of fields and topic levels usually mean. A name is a hint, never the proof."""

import re
from functools import lru_cache


class Names:
    """Matches a path's last key, whatever its case and however its words are joined."""

    def __init__(self, pattern: str) -> None:
        self._regex = re.compile("|".join(pattern.split()))

    def __contains__(self, path: str) -> bool:
        return bool(self._regex.fullmatch(_bare(path)))


@lru_cache(maxsize=4096)
def _bare(path: str) -> str:
    return re.sub("[^a-z0-9]", "", path.rpartition(".")[2].lower())


STAMP = Names("(source|device|event|sample|measure(ment)?)?(time|timestamp|datetime|ts|t)(ms|utc)?")
TIME_LIKE = Names(
    r"\w*(timestamp|datetime|epoch|unix|utc)\w* \w*(time|stamp|date|zeit)(ms|s|us|ns)? "
    "ts ts(ms|s) dt tm when at (received|created|updated|sent|recorded|measured|published)(at)? "
    "lastseen zeitstempel datum horodatage fecha"
)
UPTIME = Names(r"uptime\w* millis micros ticks? (time|timestamp|ts)(ms|s|us|ns)? sinceboot")
TOTAL = Names(r"\w*(total|count|counter|energy|bytes|pulses|wh|serial|heap)\w*")
BOOKKEEPING = Names(
    "seq(uence)?(no|num|number)? (msg|message|packet|frame)(id|no|num|count|counter) fcnt fport "
    "cid uuid (fw|firmware|schema)?(version|ver) fw firmware (data|value|sensor)type qos"
)
VALUE = Names(
    "(tag|data|current|present|raw|num|numeric|double|float)?value val v data reading pv "
    "(mess|ist)?wert valeur valore? waarde"
)
# What an envelope says about its value, beside the name, the time, the quality and the unit.
METADATA = Names(
    r"min max low high scale factor offset size length type precision interval \w*range"
)
UNIT = Names("units? uom u eu (eng|engineering)units? unitofmeasure(ment)? einheit")
SIGNAL = Names(
    "(signal|tag|metric|variable|var|parameter|param|measurement|measurand|point|datapoint|"
    "quantity|property|field|item)(name|id|key|path)? mess(stelle|punkt)"
)
MAYBE_SIGNAL = Names("(display)?name n id key k type label sensor channel address register nodeid")
MACHINE = Names(
    "(machine|asset|device|dev|equipment|maschine)(name|id|no|sn)? deveui eui imei "
    "mac(addr|address)? addr serial(no|number)? sn"
)
IDENTIFIER = Names(
    "(sensor|node|unit|slave|station|client|source|src|meter|thing|module|plc|tag|channel|server)"
    "?(id|name|addr|address) id uid slave station node address source src register channel"
)
PLACE = Names("(host|gateway|gw|site|plant|line|area|hall|location|group|org|tenant)(name|id)?")
STATE = Names(r"\w*(state|status|mode|alarm|message|msg|event|phase|step|recipe|batch|product)")
QUALITY = Names(r"\w*quality(code)? qual qc success(ful)? (is)?(valid|good|ok) validity gueltig")
MAYBE_QUALITY = Names("q status(code)? code result rc")
ERROR = Names("(is|has)?(error|err|bad|invalid|failed|stale)(code)? errno")
FILLER = Names(
    r"(?:) state status values? vals data telemetry sensors? up json events? default v\d+ tele "
    "readings? metrics measurements? payload fields tags items records points samples results? "
    "messages? list raw live out pub report(ed)? body d"
)
LINK = Names(r"rssi snr lqi linkquality v?bat\w*")  # any message of a wireless device has these
FLEET = Names("machines devices assets equipment nodes units")

_QUANTITIES = (
    "temp(eratur[ae]?)?|heat|vib(ration)?|accel(eration)?|velocity|rms|pressure|speed|rpm|current|"
    "amps|volt(s|age)|power|energy|flow(rate)?|level|load|torque|humidity|freq(uency)?|noise|"
    "ambient|weight|force|position|schwingung|druck|drehzahl|strom|leistung"
)
# As a whole word, so that a heater or a loader is a machine.
QUANTITY = re.compile(rf"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:{_QUANTITIES})(?![a-z])")
FAILED = re.compile(
    "bad|err|fail|invalid|time.?out|uncertain|stale|comm|offline|disconn|unknown|nok|n/a|nan",
    re.IGNORECASE,
)


def looks_like_id(value: object) -> bool:
    """As pump-07 does, and thermal, 101 and temperature2 do not."""
    text = str(value)
    return bool(re.search(r"\d", text) and not text.isdecimal() and not QUANTITY.search(text))
