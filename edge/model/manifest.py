"""What a model file says about itself, in its ONNX metadata."""

import msgspec

from edge.core.clock import Clock
from edge.core.errors import UserError
from edge.core.event_time import TimeBase
from edge.core.hysteresis import AlarmRule
from edge.model.features import FeatureSpec
from edge.model.tabular_features import TabularSpec

FORMAT = 1
METADATA_KEY = "forewarn"


class Columns(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The roles of a history's columns, each by name or by position from 1."""

    machine: str | None = None
    time: str | None = None
    context: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    running: str | None = None  # the rule that its rows were chosen by

    # What else the readings would be misread without.
    missing: tuple[float, ...] = ()
    counter: bool = False  # the stamps were declared a counter, whatever they look like
    tag: str | None = None
    value: str | None = None
    tags: dict[str, tuple[str, str, str]] = {}  # each tag's machine, signal and unit
    tag_pattern: str | None = None
    max_age: str | float | None = None


class Stretch(msgspec.Struct, frozen=True, array_like=True):
    """One run of a machine's clock: its first, middle and last reading, to know it again by."""

    machine: str
    stamps: tuple[float, float, float]
    values: tuple[tuple[float | None, ...], ...]  # a row per stamp


class Seen(msgspec.Struct, frozen=True):
    """What a model was trained on."""

    signals: tuple[str, ...]  # the few that the stretches give values for
    stretches: tuple[Stretch, ...]


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    columns: Columns
    units: dict[str, str] = {}
    time_base: TimeBase = msgspec.field(name="pace")
    life_unit: str
    max_life: float  # in clock units
    rule: AlarmRule
    features: FeatureSpec
    ranges: dict[str, tuple[float, float]] = {}  # each signal's robust low and high in training
    network: str = ""  # in words
    held_out: dict[str, float | None] = {}
    seen: Seen | None = None

    @property
    def clock(self) -> Clock:
        return Clock(self.time_base.wall)


class TableManifest(msgspec.Struct, frozen=True, kw_only=True):
    """Of a model of independent rows, which has no machines and no clock."""

    format: int = FORMAT
    independent_rows: bool = True
    threshold: float
    features: TabularSpec
    network: str = ""
    held_out: dict[str, float | None] = {}


class NormalManifest(msgspec.Struct, frozen=True, kw_only=True):
    """Of a model of normal behaviour, which knows each of its machines by name."""

    format: int = FORMAT
    normal: bool = True
    columns: Columns
    units: dict[str, str] = {}
    time_base: TimeBase = msgspec.field(name="pace")
    learn: float  # in clock units
    signals: tuple[str, ...]
    machines: tuple[str, ...]
    since: tuple[float, ...]  # the stamp that each machine's data began at
    seen: Seen | None = None


class _Header(msgspec.Struct):
    format: int
    independent_rows: bool = False
    normal: bool = False


def parse_manifest(metadata: dict[str, str]) -> Manifest | TableManifest | NormalManifest:
    if METADATA_KEY not in metadata:
        raise UserError("it has no Forewarn manifest; make a model with `forewarn train`")
    try:
        header = msgspec.json.decode(metadata[METADATA_KEY], type=_Header)
        if header.format > FORMAT:
            raise UserError(
                f"it is in model format {header.format}, and this release reads up to {FORMAT}; "
                "upgrade Forewarn"
            )
        if header.normal:
            return msgspec.json.decode(metadata[METADATA_KEY], type=NormalManifest)
        if header.independent_rows:
            return msgspec.json.decode(metadata[METADATA_KEY], type=TableManifest)
        return msgspec.json.decode(metadata[METADATA_KEY], type=Manifest)
    except msgspec.DecodeError as error:
        raise UserError(f"its manifest is damaged ({error}); copy or train it again") from None
