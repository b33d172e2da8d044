from edge.gateway.latency import Latency


def test_a_backlog_is_timed_from_when_each_part_of_it_came():
    latency = Latency()
    latency.arrived(100, now=0)
    latency.committed(60, waiting=40, now=1)
    latency.arrived(50, now=2)
    latency.committed(40, waiting=10, now=4)
    latency.committed(10, waiting=0, now=10)
    latency.committed(0, waiting=0, now=20)
    assert (sum(latency.counts), latency.sum_s) == (3, 1 + 4 + 8)
