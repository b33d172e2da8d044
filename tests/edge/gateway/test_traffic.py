from edge.gateway.counters import Traffic


def test_a_backlog_is_timed_from_when_each_part_of_it_came():
    traffic = Traffic(now=-5)
    traffic.arrived(100, now=0)
    traffic.committed(60, waiting=40, now=1)
    traffic.arrived(50, now=2)
    traffic.committed(40, waiting=10, now=4)
    traffic.arrived(10, now=5)
    traffic.committed(10, waiting=0, now=10)
    traffic.committed(0, waiting=0, now=20)
    assert (sum(traffic.latencies), traffic.latency_sum_s) == (3, 1 + 4 + 8)
    assert (traffic.messages, traffic.last_arrival) == (110, 2)
