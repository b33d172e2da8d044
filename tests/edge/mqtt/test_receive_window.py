from edge.mqtt.receive_window import ReceiveWindow


def test_a_window_is_found_where_the_stream_stops():
    window = ReceiveWindow(65_535)
    window.observe(10, paused=False, now=0)
    assert window.room(10, now=0) > 1000
    window.observe(10, paused=True, now=1)
    assert [window.room(held, now=1) for held in (0, 7, 8, 10)] == [9, 2, 0, 0]


def test_a_pause_is_not_taken_for_a_window_for_long():
    window = ReceiveWindow(65_535)
    window.observe(1, paused=True, now=0)
    assert window.room(1, now=1) == 0 < window.room(1, now=100)
    window.observe(2, paused=False, now=2)
    assert window.room(2, now=2) > 1000


def test_no_more_than_the_most_is_waited_for():
    window = ReceiveWindow(20)
    window.observe(970, paused=False, now=0)  # as Mosquitto 2.0.11 sends, after a backlog
    assert window.room(20, now=1000) == 0
