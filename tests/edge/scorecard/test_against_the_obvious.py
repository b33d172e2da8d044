"""The engine's scorecard beside one that walks through time a tick at a time."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.core.clock import Clock
from edge.core.events import Event
from edge.core.readings import Readings
from edge.model.manifest import Columns
from edge.scorecard.alert_level import OUTCOMES
from tests.rig.engine import KIND, Bench
from trainer.backtest.evaluate import evaluate
from trainer.history.history import History

H, LAST = 10, 130


def obvious(risks, events):
    """`risks` is by time. Alerts raise at 0.8 and clear below 0.5, at once."""
    by_time = {event.time: event for event in events}
    alerts, scored, reading, missed = [], [], Counter(), 0
    live, opened, down_until = [], None, -1  # `live` are the alerts of this life
    before, judged, in_alarm = None, 0, 0
    for now in range(max([*risks, *by_time]) + 1):
        if now in risks and now > down_until:
            scored.append((now, risks[now] >= 0.8))
            if before is not None:
                judged += min(now - before, H)
                in_alarm += min(now - before, H) * bool(opened)
            before = now
        # An alert that is still open when the one before it has had its 2H stands by itself.
        leader = next((a for a in reversed(live) if a.verdict != "merged"), None)
        if opened and opened.verdict == "merged" and now > leader.raised + 2 * H:
            opened.verdict, leader = "pending", opened
        was_open = opened  # at its last moment, an alert is still open
        if now in risks and now > down_until:
            if risks[now] < 0.5:
                opened = None
            elif risks[now] >= 0.8 and not opened:
                merged = leader and now <= leader.raised + 2 * H
                opened = SimpleNamespace(raised=now, verdict="merged" if merged else "pending")
                opened.found, leader = set(), leader if merged else opened
                alerts.append(opened)
                live.append(opened)
        standing = [a for a in live if a.verdict != "merged"]
        current = [a for a in standing if a in (opened, was_open) or now <= a.raised + 2 * H]
        for alert in standing:
            if alert.verdict == "pending" and (alert not in current or now > alert.raised + 4 * H):
                alert.verdict = "false"
        if not (event := by_time.get(now)):
            continue
        if event.kind != "failure" and current and event.fault_found is not None:
            current[0].found.add(event.fault_found)
        if event.kind == "inspection":
            continue
        alert = current[-1] if current else None
        lead = now - alert.raised if alert else 0
        if event.kind == "repair":
            if alert and alert.verdict == "pending":
                alert.verdict = "unverified"
        elif lead >= H / 10:
            alert.verdict = "true" if lead <= 4 * H else "early"
        else:
            missed += now >= min(risks)
            if alert:
                alert.verdict = "too_late"
        for time, predicted in scored:
            if now - time > H:
                reading["fp" if predicted else "tn"] += 1
            elif event.kind == "failure":
                reading["tp" if predicted else "fn"] += 1
        live, opened, scored, down_until, before = [], None, [], event.end or now, None
    for time, predicted in scored:
        reading["pending" if max(risks) <= time + H else "fp" if predicted else "tn"] += 1

    for alert in alerts:
        if True in alert.found:
            alert.verdict = "true"
        elif alert.found and alert.verdict not in ("true", "early"):
            alert.verdict = "false"
    verdicts = Counter(alert.verdict for alert in alerts) + Counter(missed=missed)
    return dict(verdicts), dict(reading), in_alarm / judged if judged else None


@st.composite
def histories(draw):
    risks, time = {0: draw(st.sampled_from([0.1, 0.9]))}, 0
    stretch = st.tuples(
        st.sampled_from([0.1, 0.6, 0.9, None]), st.integers(1, 12) | st.integers(1, 55)
    )
    for risk, length in draw(st.lists(stretch, max_size=10)):
        risks |= {t: risk for t in range(time + 1, min(time + length, LAST) + 1) if risk}
        time += length
    events, free = [], 0
    for time in sorted(draw(st.sets(st.integers(0, LAST), max_size=6))):
        if time >= free:
            kind = draw(st.sampled_from(["failure", "failure", "repair", "inspection"]))
            end = None if kind == "inspection" else time + draw(st.sampled_from([0, 0, 3, 12]))
            found = draw(st.sampled_from([None, True, False]))
            events.append(Event("m", kind, time, end=end, fault_found=found))
            free = (end or time) + 1
    return risks, events


@settings(max_examples=600)
@given(histories(), st.sets(st.integers(0, LAST), max_size=6), st.booleans())
def test_both_levels_agree_however_the_history_arrives(history, cuts, events_first):
    risks, events = history
    bench, sent = Bench(H, interval=LAST), -1
    if events_first:
        bench.step(events=events)
    for cut in sorted({*cuts, *(event.time for event in events), LAST}):
        bench.step([("m", time, risk) for time, risk in risks.items() if sent < time <= cut])
        bench.step(events=[event for event in events if event.time == cut and not events_first])
        sent = cut
    verdicts, in_alarm = bench.totals("alert"), bench.figures()["time_in_alarm"]
    assert (verdicts, bench.totals("reading"), in_alarm) == obvious(risks, events)
    assert sum(verdicts.values()) - verdicts.get("missed", 0) == len({a.id for a in bench.alerts})


@settings(max_examples=200)
@given(histories())
def test_reports_that_come_last_still_correct_the_reading_level(history):
    risks, events = history
    bench = Bench(H, interval=LAST)
    bench.step([("m", time, risk) for time, risk in risks.items()])
    bench.step(events=events)
    assert bench.totals("reading") == obvious(risks, events)[1]


@settings(max_examples=150)
@given(histories())
def test_evaluate_agrees_too(drawn):
    risks, events = drawn
    time, values = np.array([*risks.items()]).T
    zeros = np.zeros(len(time), np.int64)
    readings = Readings(["m"], zeros, time, ("risk",), values[:, None])
    history = History(readings, zeros, events, Clock(False), Columns())
    found = evaluate(Bench(H, interval=LAST).engine, history, KIND)["alert"]
    verdicts, _, in_alarm = obvious(risks, events)
    assert {name: found[name] for name in OUTCOMES if found[name]} == verdicts
    true, early, false, missed = (verdicts.get(name, 0) for name in OUTCOMES[:4])
    assert found["precision"] == (true / (true + early + false) if true + early + false else None)
    assert found["recall"] == ((true + early) / cases if (cases := true + early + missed) else None)
    assert found["time_in_alarm"] == in_alarm
