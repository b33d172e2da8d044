import pytest

from edge.core.alerts import Alert
from edge.gateway.recent_alerts import CLEARED_FOR_S, LISTED, RecentAlerts


def alert(machine, state="raised", kind="failure_risk", severity="warning", id="1"):
    said = {"id": id, "machine": machine, "kind": kind, "state": state, "severity": severity}
    return Alert(**dict.fromkeys(Alert.__struct_fields__) | said | {"text": state})


@pytest.mark.parametrize(
    ("states", "listed"),
    [
        ("raised acknowledged", [("acknowledged", "")]),
        ("raised shelved", [("shelved", "")]),
        ("raised shelved cleared", [("cleared", "shelved")]),
        ("shelved raised cleared", [("cleared", "raised")]),
        ("shelved shelved cleared", []),
    ],
)
def test_only_the_last_word_is_listed_and_no_end_of_what_was_never_told(states, listed):
    recent = RecentAlerts()
    recent.update([alert("m", state) for state in states.split()], 0)
    assert [(notice.alert.state, notice.was) for notice in recent.listed(0)] == listed


def test_a_cleared_alert_leaves_in_time_and_an_open_one_never():
    recent = RecentAlerts()
    recent.update([alert("a"), alert("b"), alert("b", "cleared")], 0)
    assert len(recent.listed(CLEARED_FOR_S)) == 2
    assert [notice.alert.machine for notice in recent.listed(CLEARED_FOR_S + 1)] == ["a"]
    assert recent.counts().total() == 1


def test_a_flood_crowds_out_only_its_own_oldest():
    recent = RecentAlerts()
    others = [alert("a"), alert("b", kind="sensor", severity="critical")]
    recent.update([*others, *(alert(f"m{n}", kind="sensor") for n in range(5000))], 0)
    listed = [notice.alert.machine for notice in recent.listed(0)]
    assert set(listed) == {"a", "b", *(f"m{n}" for n in range(5002 - LISTED, 5000))}
    assert recent.counts() == {("raised", "warning"): 5001, ("raised", "critical"): 1}
