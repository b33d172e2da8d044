import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.core import topics


@given(st.text(min_size=1) | st.text("/+#%2F{}machine\x00\n\x85\uffff", min_size=1))
def test_any_machine_id_stays_one_level_and_comes_back_unchanged(name):
    topic = topics.fill("a/{machine}/{kind}", machine=name, kind="z")
    assert topic.count("/") == 2
    assert not set(topic) & set("+#\x00\n\x85\uffff")
    assert topics.machine_in("a/{machine}/+", topic) == name


@pytest.mark.parametrize(
    ("pattern", "topic", "machine"),
    [
        ("sensors/{machine}", "sensors/Pümpe 7", "Pümpe 7"),
        ("sensors/{machine}", "sensors/100%", "100%"),
        ("sensors/{machine}", "sensors/a/b", None),
        ("site/+/{machine}/#", "site/north/p1/a/b", "p1"),
        ("site/+/{machine}/#", "site/north/p1", "p1"),
        ("site/+/{machine}/#", "site/north", None),
    ],
)
def test_the_machine_is_found_in_its_level(pattern, topic, machine):
    assert topics.machine_in(pattern, topic) == machine
