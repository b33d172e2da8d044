"""Drafts `[history.events]` for an event list, from the columns and words that it has."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import msgspec

from edge.config.history import LISTED_KINDS, EventList, HistoryConfig
from edge.config.section import several
from edge.core.errors import UserError
from edge.core.wording import counted, short_list
from trainer.history.asset_ids import AssetIds, LikelyMachines
from trainer.history.event_list import (
    CANCELLED,
    FIELD_NAMES,
    for_one_list,
    status_column,
    wanted_rows,
)
from trainer.history.event_words import KindWords, fits
from trainer.history.files.table import Table
from trainer.history.schema.time_column import shape_of
from trainer.history.spelling import column_names
from trainer.history.spelling.column_names import bare, find_named, fold

# In order: an inspection for faults is no failure, and a change of oil is no repair.
_STEMS = [
    ("ignore", "cancel duplicate paint training project"),
    ("inspection", "inspect check survey audit thermograph inspekt prüf"),
    ("failure", "breakdown broke fail emergency unplanned seiz trip burnt störung ausfall panne"),
    ("repair", "repair overhaul rebuil correct refurb reparatur instandsetz"),
    ("service", "greas lubric lube oil clean routine calibrat round filter schmier wartung"),
    ("repair", "replac renew chang exchang tausch getausch wechsel gewechsel"),
]
_CODES = {"bd": "failure", "em": "failure", "cm": "repair"}
_CODES |= dict.fromkeys(("insp", "pdm", "predictive"), "inspection")
_CODES |= dict.fromkeys(("pm", "preventive", "preventive maintenance", "lub"), "service")
_NOT_DONE = (
    *("open", "new", "planned", "sched*", "request*", "created", "crtd", "draft", "pending"),
    *("appr", "approved", "wappr", "*waiting*", "*hold", "not started", "offen", "geplant"),
)
# Fields that only add detail, and what their columns' names hold, likeliest first.
_DETAILS = {
    "id": ("^(wo|workorder|order|job|auftrag|ticket)(id|no|nr|num|number)?$",),
    "mode": ("(failure|fault|damage|problem)(mode|code|class)$", "cause|ursache"),
    "by": ("by$", "^(technician|mechanic|fitter|lead|who|assignedto)"),
    "note": ("descri|text$|remark",),
}
_TIME_WORDS = "malfunction|fail|breakdown|down", "actual|occur", "start|begin", "report"
_END_WORDS = "end|fin|complet|restor"
_KIND_WORDS = re.compile("type|kind|class|category|art$")
_MOST_WORDS = 40  # a column with more holds free text, and gets patterns


def draft_config(tables: Sequence[Table], settings: HistoryConfig, machines: list[str]) -> str:
    """The TOML: what the config has, with guesses for what it lacks. Empty if it lacks nothing."""
    given = settings.events
    draft, notes, kept = given, list[str](), set[str]()
    for table in tables:
        draft = _with_columns(draft, table, settings, machines)
        draft = _with_statuses(draft, table)
        own = for_one_list(draft, table, tables)
        wanted = wanted_rows(table, own, report=False).tolist()
        kept |= {
            word
            for word, keep in zip(table.texts(status_column(table)), wanted, strict=True)
            if keep and word
        }
        draft = _with_words(draft, table, several(own.kind or ()), wanted, notes)
        draft = _with_machines(draft, table, wanted, settings, machines, notes)
    if draft == given and not notes:
        return ""
    for table in tables:
        draft = _with_details(draft, table)
    if kept and not given.keep:
        statuses = short_list(map(_quoted, sorted(kept)), _MOST_WORDS)
        notes.append(f"Statuses that count as done; `drop` any that do not: {statuses}")
    return "\n".join([*_toml(draft), *(f"# {note}" for note in notes)])


def _with_columns(
    draft: EventList, table: Table, settings: HistoryConfig, machines: list[str]
) -> EventList:
    shapes = {name: shape_of(table, name) for name in table.columns}
    dated = [name for name, shape in shapes.items() if shape in ("moment", "day")]
    cells = {name: table.sample(name) for name in table.columns if name not in dated}
    known, likely, ids = set(map(fold, machines)), LikelyMachines(machines), AssetIds(settings)

    def names_machines(name: str) -> float:
        if _KIND_WORDS.search(bare(name)):  # the order type PM01 is not pump-01
            return 0
        texts = [ids.machine_of(text) for text in cells[name]]
        worded = [text for text in texts if not text.isdecimal() and len(text) < 40]
        found = 2 * sum(fold(text) in known for text in texts) + sum(
            map(bool, map(likely.of, worded))
        )
        return found / max(len(texts), 1) + 0.6 * (bare(name) in column_names.ASSET)

    def names_kinds(name: str) -> float:
        share = sum(bool(_guess(text)) for text in cells[name]) / max(len(cells[name]), 1)
        typed = bool(_KIND_WORDS.search(bare(name)))
        return 0 if name == status_column(table) else share + 0.5 * typed

    found = {}
    for field, usual, score in [
        ("machine", column_names.MACHINE, names_machines),
        ("kind", FIELD_NAMES["kind"], names_kinds),
    ]:
        best = max(cells, key=score, default=None)
        if best and score(best) >= 0.3 and not find_named(table.columns, usual):
            found[field] = best
    ends = [name for name in dated if re.search(_END_WORDS, bare(name))]
    starts = [name for name in dated if name not in ends]
    if len(dated) > 1 and starts and not table.find("time"):
        found["time"] = _likeliest(starts)
    if ends and starts and not find_named(table.columns, FIELD_NAMES["end"]):
        found["end"] = _likeliest(ends)
    unset = {field: name for field, name in found.items() if not getattr(draft, field)}
    return msgspec.structs.replace(draft, **unset)


def _with_details(draft: EventList, table: Table) -> EventList:
    found = {}
    for field, patterns in _DETAILS.items():
        names = [n for p in patterns for n in table.columns if re.search(p, bare(n))]
        if field == "id":  # rows that share an id would replace each other
            names = [n for n in names if len(table.categories(n)[0]) == len(table)]
        if names and not (getattr(draft, field) or find_named(table.columns, FIELD_NAMES[field])):
            found[field] = names[0]
    return msgspec.structs.replace(draft, **found)


def _likeliest(dated: list[str]) -> str:
    return next((n for words in _TIME_WORDS for n in dated if re.search(words, bare(n))), dated[0])


def _with_statuses(draft: EventList, table: Table) -> EventList:
    """Orders that were never carried out are no events."""
    column = status_column(table)
    if not column or column in map(table.find, [*draft.keep, *draft.drop]):
        return draft
    words = [word for word in table.categories(column)[0] if fits(word, CANCELLED + _NOT_DONE)]
    return (
        msgspec.structs.replace(draft, drop=draft.drop | {column: tuple(words)}) if words else draft
    )


def _with_words(
    draft: EventList, table: Table, kinds: Sequence[str], wanted: list[bool], notes: list[str]
) -> EventList:
    columns = [table.find(name) for name in kinds]
    columns = columns or [find_named(table.columns, FIELD_NAMES["kind"])]
    if not all(columns) or draft.default_kind:
        return draft
    rows = zip(wanted, *map(table.texts, columns), strict=True)
    known = KindWords(draft)
    texts = Counter(
        row[-1] for keep, *row in rows if keep and row[-1] and not any(_kind(known, t) for t in row)
    )
    guesses = {text: guess for text in texts if (guess := _guess(text))}
    if len(texts) > _MOST_WORDS:
        draft = _listing(draft, ((word, kind) for kind, word in guesses.values()))
        known = KindWords(draft)
    open_ = ((text, kind) for text, (kind, _) in guesses.items() if _kind(known, text) != kind)
    draft = _listing(draft, open_)
    left: Counter[str] = Counter()
    for text in texts.keys() - guesses.keys():
        left[re.sub(r"\d+", "*", text) if len(texts) > _MOST_WORDS else text] += texts[text]
    unknown = sorted(left.items(), key=lambda pair: (-pair[1], pair[0]))
    notes += ["Not recognised; list each under its kind, or under ignore:"] * bool(unknown)
    notes += [f"  {_quoted(text)}, {counted(n, 'row')}" for text, n in unknown[:_MOST_WORDS]]
    notes += [f"  and {len(unknown) - _MOST_WORDS:,} more"] * (len(unknown) > _MOST_WORDS)
    return draft


def _kind(known: KindWords, text: str) -> str | None:
    with suppress(UserError):  # it fits two kinds
        return known.kind_of(text)
    return None


def _guess(text: str) -> tuple[str, str] | None:
    """The kind that a text seems to mean, and the word or pattern that says so."""
    if kind := _CODES.get(fold(text)):
        return kind, text
    for kind, stems in _STEMS:
        for stem in stems.split():
            if re.search(rf"(?<!no )(?<!not )\b{stem}", fold(text)):
                return kind, f"*{stem}*"
    return None


def _listing(draft: EventList, words: Iterable[tuple[str, str]]) -> EventList:
    """With these words, each given with its kind."""
    lists = {str(kind): list(getattr(draft, kind)) for kind in LISTED_KINDS}
    taken = {fold(word) for own in lists.values() for word in own}
    for word, kind in words:
        if fold(word) not in taken:
            taken.add(fold(word))
            lists[kind].append(word)
    return msgspec.structs.replace(draft, **{kind: tuple(own) for kind, own in lists.items()})


def _with_machines(
    draft: EventList,
    table: Table,
    wanted: list[bool],
    settings: HistoryConfig,
    machines: list[str],
    notes: list[str],
) -> EventList:
    column = table.find(draft.machine or "") or find_named(table.columns, column_names.MACHINE)
    known, likely, ids = set(map(fold, machines)), LikelyMachines(machines), AssetIds(settings)
    written = {
        text for text, keep in zip(table.texts(column), wanted, strict=True) if keep and text
    }
    matches = {t: likely.of(t) for t in sorted(written) if fold(ids.machine_of(t)) not in known}
    # An id with a brace or a star in it would be read as a pattern.
    sure = {t: names[0] for t, names in matches.items() if len(names) == 1 and not {*t} & {*"{}*"}}
    unsure = [text for text in matches if text not in sure]
    notes += ["No readings; map any that are machines under `machines`:"] * bool(unsure)
    for text in unsure[:_MOST_WORDS]:
        hint = " or ".join(map(_quoted, matches[text][:3]))
        notes.append(f"  {_quoted(text)}" + f", perhaps {hint}" * bool(hint))
    return msgspec.structs.replace(draft, machines=sure | draft.machines)


def _toml(draft: EventList) -> Iterator[str]:
    keys = {key: value for key, value in msgspec.structs.asdict(draft).items() if value}
    yield "[history.events]"
    yield from (f"{key} = {_quoted(v)}" for key, v in keys.items() if not isinstance(v, dict))
    for key, entries in keys.items():
        if isinstance(entries, dict):
            yield f"\n[history.events.{key}]"
            yield from (f"{_quoted(name)} = {_quoted(value)}" for name, value in entries.items())


def _quoted(value: object) -> str:
    """JSON's strings and lists are TOML's too, but for one control character."""
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")
