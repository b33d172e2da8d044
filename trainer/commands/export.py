"""`export`: a gateway's recording as files to train on. The gateway may be running."""

from pathlib import Path

from edge.config.config import RecordingConfig
from edge.core.clock import Clock
from edge.core.events import FIELDS, event_fields
from edge.core.readings import align
from edge.store.durable_engine import DurableEngine
from edge.store.migration import open_unchanged
from trainer.backtest.evaluate import write_alerts
from trainer.support.csv_writer import as_text, number_cells, stamp_cells, text_cells, writing_csv


def export_state(state: Path, out: Path) -> dict[str, int]:
    """Returns how many rows each file has."""
    with open_unchanged(state) as db:
        durable = DurableEngine(db, RecordingConfig())
        clock = Clock(durable.engine.time_base.wall)
        return {
            "readings.csv": _write_readings(durable, clock, out / "readings.csv"),
            "events.csv": _write_events(durable, clock, out / "events.csv"),
            "alerts.csv": write_alerts(durable.engine, out / "alerts.csv"),
        }


def _write_readings(durable: DurableEngine, clock: Clock, path: Path) -> int:
    state, count = durable.engine.state, 0
    durable.recording.append(state.timeline.held, {})  # counted, though not yet placed in time
    names = text_cells(state.fleet.names)
    signals = tuple(dict.fromkeys(name for rows in durable.recording for name in rows.signals))
    header = ["machine", "time", *(f"{s}_signal" if s == "machine" else s for s in signals)]
    with writing_csv(path, header) as writer:
        for rows in durable.recording:
            writer.columns(
                names[rows.machine].tolist(),
                stamp_cells(rows.time, clock),
                *map(number_cells, align(rows.values, rows.signals, signals).T),
            )
            count += len(rows)
    return count


def _write_events(durable: DurableEngine, clock: Clock, path: Path) -> int:
    events = [event for log in durable.engine.state.logs.values() for event in log.events.values()]
    with writing_csv(path, ["machine", *FIELDS]) as writer:
        for event in sorted(events, key=lambda event: (event.clock_epoch, event.time)):
            texts = {name: getattr(event, name) for name in ("id", "note", "alert")}
            fields = event_fields(event, clock) | {k: as_text(v) for k, v in texts.items() if v}
            writer.rows([[as_text(event.machine), *map(fields.get, FIELDS)]])
    return len(events)
