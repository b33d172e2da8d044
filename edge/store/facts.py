"""The tables of events, operators' actions and alerts, which every commit keeps up to date.

The checkpoint and its journal hold the same, but only as this release's code works it out: with
another threshold, a replay would raise other alerts. So after a replay, these tables decide.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec.structs import astuple

from edge.alerting.lifecycle import AlertRecord
from edge.core.alerts import Alert
from edge.core.events import Event
from edge.core.lives import MAX_MACHINES
from edge.engine.engine import Engine
from edge.engine.state import State
from edge.scorecard.alert_level import Episode
from edge.store.codec import Damaged

Row = tuple[Any, ...]
_LAST_NUMBER = "SELECT ifnull(max(number), 0) FROM alerts WHERE detector = ? AND machine = ?"


class Facts:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        # What has changed since the last commit.
        self._reported: set[int] = set()
        self._alerted: set[tuple[str, int]] = set()
        self._actions: list[Row] = []
        self._renamed: list[str | None] = []  # old and new names

    def note_changes(self, reported: Iterable[int], alerted: Mapping[str, Iterable[int]]) -> None:
        """The machines whose events have changed, and by detector those whose alerts have."""
        self._reported.update(reported)
        self._alerted.update((name, m) for name, machines in alerted.items() for m in machines)

    def note_action(self, command: Event, now: float) -> None:
        self._actions.append((now, _json(command)))
        if command.kind == "rename":
            self._renamed += command.machine, command.to

    def write(self, state: State) -> None:
        """Within a transaction."""
        db, names = self._db, state.fleet.names
        for table in ("events", "alerts") if self._renamed else ():  # which are written anew below
            db.executemany(f"DELETE FROM {table} WHERE machine = ?", zip(self._renamed))
        merged = state.fleet.merged
        for machine in self._reported - merged:
            db.execute("DELETE FROM events WHERE machine = ?", [names[machine]])
            rows = ((names[machine], event) for event in _event_rows(state, machine))
            db.executemany("INSERT INTO events VALUES (?, ?)", rows)
        for detector, machine in (pair for pair in self._alerted if pair[1] not in merged):
            # Only the last of the stored episodes can have changed.
            key = detector, names[machine]
            (last,) = db.execute(_LAST_NUMBER, key).fetchone()
            numbered = enumerate(_alert_rows(state.alerts[detector].record(machine), last), last)
            db.executemany(
                "REPLACE INTO alerts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                ((*key, number, *row) for number, row in numbered),
            )
        if self._actions:
            db.executemany("INSERT INTO actions VALUES (?, ?)", self._actions)

    def written(self) -> None:
        """Once that transaction has committed."""
        self._reported, self._alerted, self._actions, self._renamed = set(), set(), [], []

    def restore(self, engine: Engine) -> bool:
        """Sets the engine right wherever it differs from the tables. Returns whether it did."""
        state = engine.state

        def number(name: str) -> int:
            if (machine := state.fleet.number(name)) < 0:
                machine = int(state.add_names([name], MAX_MACHINES)[0])
            return machine

        events: dict[int, list[str]] = defaultdict(list, {machine: [] for machine in state.logs})
        for name, event in self._db.execute("SELECT machine, event FROM events ORDER BY rowid"):
            events[number(name)].append(event)
        alerts: dict[tuple[str, int], list[Row]] = defaultdict(list)
        alerts.update(((name, m), []) for name, own in state.alerts.items() for m in own.episodes)
        for detector, name, _, *row in self._db.execute("SELECT * FROM alerts ORDER BY 1, 2, 3"):
            alerts[detector, number(name)].append(tuple(row))
        try:
            other_events = {
                machine: [msgspec.json.decode(row, type=Event) for row in rows]
                for machine, rows in events.items()
                if rows != _event_rows(state, machine)
            }
            other_alerts = {
                (detector, machine): _alert_record(rows)
                for (detector, machine), rows in alerts.items()
                if rows != _alert_rows(state.alerts[detector].record(machine))
            }
        except (msgspec.DecodeError, KeyError) as error:
            raise Damaged(f"an event or an alert is unreadable: {error}") from None
        engine.restore(other_events, other_alerts)
        return bool(other_events or other_alerts)


def _event_rows(state: State, machine: int) -> list[str]:
    events: Iterable[Event] = state.logs[machine].events.values() if machine in state.logs else ()
    return list(map(_json, events))


def _alert_rows(record: AlertRecord, first: int = 0) -> list[Row]:
    """The last five columns are set only while an alert is open."""
    rows: list[Row] = [(*astuple(episode), *[None] * 5) for episode in record.episodes[first:]]
    if record.alert:
        is_open = _json(record.alert), record.grouped, record.rank, *record.shelf
        rows[-1] = *rows[-1][:-5], *is_open
    return rows


def _alert_record(rows: list[Row]) -> AlertRecord:
    episodes = [Episode(*row[:-5]) for row in rows]
    if not (rows and rows[-1][-5]):
        return AlertRecord(episodes)
    message, grouped, rank, stamp, time = rows[-1][-5:]
    alert = msgspec.json.decode(message, type=Alert)
    return AlertRecord(episodes, alert, bool(grouped), rank, (stamp, time))


def _json(value: Event | Alert) -> str:
    return msgspec.json.encode(value).decode()
