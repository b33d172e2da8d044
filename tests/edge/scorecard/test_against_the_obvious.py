"""The engine's scorecard beside one that walks through time a tick at a time."""

from collections import Counter
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from edge.core.events import Event
from tests.rig.engine import Bench

H, LAST = 10, 130


def obvious(risks, events):
    """`risks` is by time. Alerts raise at 0.8 and clear below 0.5, at once."""
    by_time = {event.time: event for event in events}
    windows, scored, reading, missed = [], [], Counter(), 0
    episode = window = down_until = None
    for now in range(max([*risks, *by_time]) + 1):
        down = down_until is not None and now <= down_until
        if window and now > window.end:
            window.outcome = "false"
            window = episode and SimpleNamespace(episode=episode, end=window.end + 2 * H)
            windows += [window] if window else []
        if now in risks and not down:
            scored.append((now, risks[now] >= 0.8))
            if risks[now] < 0.5:
                episode = None
            elif risks[now] >= 0.8 and not episode:
                episode = SimpleNamespace(raised=now, confirmed=False)
                if not window:
                    windows.append(window := SimpleNamespace(episode=episode, end=now + 2 * H))
        if not (event := by_time.get(now)):
            continue
        if event.kind != "failure" and window and event.fault_found is not None:
            window.episode.confirmed |= event.fault_found
            window.outcome = "false"
        if event.kind == "inspection":
            continue
        if event.kind == "repair":
            if window and not hasattr(window, "outcome"):
                window.outcome = "unverified"
        elif window and now - window.episode.raised >= H / 10:
            window.outcome = "true"
        else:
            missed += now >= min(risks)
            if window and not hasattr(window, "outcome"):
                window.outcome = "nothing"
        for time, predicted in scored:
            if now - time > H:
                reading["fp" if predicted else "tn"] += 1
            elif event.kind == "failure":
                reading["tp" if predicted else "fn"] += 1
        episode, window, scored, down_until = None, None, [], event.end or now
    for time, predicted in scored:
        reading["pending" if max(risks) <= time + H else "fp" if predicted else "tn"] += 1

    alert = Counter(getattr(w, "outcome", "pending") for w in windows if not w.episode.confirmed)
    alert["true"] += len({w.episode.raised for w in windows if w.episode.confirmed})
    alert["missed"], alert["nothing"] = missed, 0
    return dict(+alert), dict(reading)


@st.composite
def histories(draw):
    risks, time = {0: draw(st.sampled_from([0.1, 0.9]))}, 0
    stretch = st.tuples(st.sampled_from([0.1, 0.6, 0.9, None]), st.integers(1, 45))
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
    assert (bench.totals("alert"), bench.totals("reading")) == obvious(risks, events)


@settings(max_examples=200)
@given(histories())
def test_reports_that_come_last_still_correct_the_reading_level(history):
    risks, events = history
    bench = Bench(H, interval=LAST)
    bench.step([("m", time, risk) for time, risk in risks.items()])
    bench.step(events=events)
    assert bench.totals("reading") == obvious(risks, events)[1]
