from types import SimpleNamespace

import pytest

from edge.mqtt.inbox import Inbox
from edge.mqtt.pacing import PAUSE_S, Pacer
from edge.mqtt.receive_window import ReceiveWindow


@pytest.fixture
def look():
    """One wait that brings so many messages of 10 bytes. Returns the bytes that it would have
    woken for, and whether it is then time to acknowledge."""
    inbox, wanted = Inbox(), []
    connection = SimpleNamespace(receive_window=ReceiveWindow(20), wake_after=wanted.append)
    pacer = Pacer(SimpleNamespace(inbox=inbox, connection=connection, subscribed=True))

    def wait(count, now, gather=True):
        pacer.before_wait(gather, now)
        inbox.topics += [b"t"] * count
        inbox.payloads += [b"123456789"] * count
        inbox.packet_ids += [b"id"] * count
        if acknowledge := pacer.after_wait(now):
            inbox.note_journalled(len(inbox))
        return wanted[-1], acknowledge

    return wait


def test_messages_gather_only_while_they_flow_and_may_wait(look):
    assert look(1, now=0) == (1, False)
    assert look(1, now=0.01) == (190, False)
    assert look(1, now=0.02, gather=False) == (1, False)


def test_after_a_pause_it_acknowledges_and_keeps_within_the_window_found(look):
    look(10, now=0)
    assert look(0, now=PAUSE_S)[1]
    look(1, now=0.2)
    assert look(7, now=0.21) == (80, True)
