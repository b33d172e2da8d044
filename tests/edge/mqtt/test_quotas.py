import random
from bisect import bisect

import pytest

from edge.config.broker import Broker, Topics
from edge.config.config import Config
from edge.config.quotas import QUOTAS
from edge.mqtt.connection import Message
from edge.mqtt.throttle import Throttle, abbreviated
from tests.rig.link import Link
from tests.rig.mock_broker import MockBroker, disconnect

AWS = "a1b2-ats.iot.eu-west-1.amazonaws.com"


@pytest.mark.parametrize(
    ("settings", "quotas", "alpn"),
    [
        ({"url": f"mqtts://{AWS}"}, "aws", None),
        ({"url": f"mqtts://{AWS}:443", "cert_file": "client.pem"}, "aws", "x-amzn-mqtt-ca"),
        ({"url": f"mqtts://{AWS}:443"}, "aws", "mqtt"),
        ({"url": f"wss://{AWS}"}, "aws", None),
        ({"url": f"mqtts://{AWS}", "quotas": "none"}, None, None),
        ({"url": "mqtts://iot.plant.example", "quotas": "aws"}, "aws", None),
        ({"url": "mqtts://plant.westeurope-1.ts.eventgrid.azure.net"}, "azure", None),
        ({"url": "mqtts://ec2-1-2-3-4.eu-west-1.compute.amazonaws.com"}, None, None),
    ],
)
def test_a_cloud_broker_is_known_by_its_name(settings, quotas, alpn):
    broker = Broker(**settings)
    assert (broker.cloud_quotas, broker.alpn_protocol) == (QUOTAS.get(quotas), alpn)


@pytest.mark.parametrize(
    ("topics", "said"),
    [
        (Topics(alerts="a/b/c/d/e/f/g/{machine}/{kind}"), "more than the 8 levels"),
        (Topics(tuple(f"line{n}/{{machine}}" for n in range(50))), "51 topic filters"),
    ],
)
def test_topics_past_the_quotas_are_refused_at_the_start(topics, said):
    Config(topics=topics)
    with pytest.raises(ValueError, match=said):
        Config(topics=topics, broker=Broker(quotas="aws"))


def test_filters_go_eight_to_a_packet_and_each_answer_is_read():
    filters = [f"line{n}/+" for n in range(20)]
    with MockBroker() as broker, Link(broker.url, filters) as link:
        link.client.session.known_filters = {f"old{n}" for n in range(9)}
        link.subscribed()
        assert list(map(len, broker.subscribes)) == [8, 1, 8, 8, 4]
        assert link.client.session.known_filters >= set(filters)


@pytest.mark.parametrize("largest", [300, 20_000, 128_000])
def test_no_second_holds_more_than_the_quotas(largest):
    rng, throttle, now, sent = random.Random(0), Throttle(QUOTAS["aws"]), 0.0, []
    while len(sent) < 1000:
        now += rng.choice([0.001] * 300 + [2])
        topic, size = str(rng.randrange(300)), rng.randrange(largest)
        if throttle.allows(topic, now):
            throttle.sent(topic, size, True, now)
            sent.append((now, topic, size))
    for first, (began, _, _) in enumerate(sent):
        _, topics, sizes = zip(*sent[first : bisect(sent, (began + 1,))], strict=True)
        assert len(set(topics)) == len(topics) <= 100 and sum(sizes) <= 512_000


def test_one_setting_keeps_within_aws_limits():
    def enforce(sent):
        too_large = len(sent.topic.encode()) > 256 or len(sent.payload) > 131_072
        return disconnect(149) if too_large else None

    with MockBroker(on_publish=enforce) as broker, Link(broker.url, quotas="aws") as link:
        link.subscribed()
        alerts = [Message(f"alerts/{'é' * 150}{n}/limit", b"", retain=True) for n in range(110)]
        link.send(Message("big", bytes(140_000)), *alerts)
        assert len({sent.topic for sent in broker.taken}) == 110 and len(broker.connects) == 1
        assert broker.taken[100].at - broker.connects[0] > 1
        assert [trouble for trouble, _ in link.troubles] == ["message_too_large"]


def test_only_the_longest_level_of_a_long_topic_is_cut():
    assert abbreviated("a/b/c", 5) == "a/b/c"
    first, machine, kind = abbreviated(f"alerts/{'x' * 300}/limit", 256).split("/")
    assert (first, machine[:3], len(machine), kind) == ("alerts", "xxx", 243, "limit")
