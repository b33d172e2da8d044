"""One reading as each product would publish it. A value of None has bad quality."""

import csv
import json
from datetime import UTC, datetime

from edge.sparkplug.wire_format import payload_class


def iso(time):
    return datetime.fromtimestamp(time, UTC).isoformat().replace("+00:00", "Z")


def good(values):
    return {name: value for name, value in values.items() if value is not None}


def history_in(path):
    """A simulated plant's readings.csv, as (machine, time, values)."""
    with path.open() as file:
        return [
            (
                row.pop("machine"),
                int(datetime.fromisoformat(row.pop("time")).timestamp()),
                {name: float(text) if text else None for name, text in row.items()},
            )
            for row in csv.DictReader(file)
        ]


def plain(machine, time, values):
    yield f"sensors/{machine}", {"time": iso(time), **values}


def telegraf(machine, time, values):
    tags = {"host": "edge1", "machine": machine}
    metric = {"fields": good(values), "name": "modbus", "tags": tags, "timestamp": time}
    yield "telegraf/edge1/modbus", metric


def kepware(machine, time, values):
    items = [
        {"id": f"Hall2.{machine}.{name}", "v": value or 0, "q": value is not None, "t": time * 1000}
        for name, value in values.items()
    ]
    yield "iotgateway", {"timestamp": time * 1000 + 40, "values": items}


def neuron(machine, time, values):
    errors = {name: 3002 for name, value in values.items() if value is None}
    head = {"node": machine, "group": "slow", "timestamp": time * 1000}
    yield f"/neuron/north/{machine}/slow", head | {"values": good(values), "errors": errors}


def neuron_tags(machine, time, values):
    tags = [
        {"name": name} | ({"error": 3002} if value is None else {"value": value})
        for name, value in values.items()
    ]
    head = {"node": machine, "group": "slow", "timestamp": time * 1000}
    yield f"/neuron/north/{machine}/slow", head | {"tags": tags}


def thin_edge(machine, time, values):
    yield f"te/device/{machine}///m/health", {"time": iso(time), **good(values)}


def opcua(machine, time, values):
    bad = {"Value": 0, "Status": {"Code": 0x8031_0000, "Symbol": "BadNoCommunication"}}
    fields = {
        name: (bad if value is None else {"Value": value}) | {"SourceTimestamp": iso(time)}
        for name, value in values.items()
    }
    writer = {"DataSetWriterId": 3, "DataSetWriterName": machine, "Timestamp": iso(time + 1)}
    head = {"MessageId": f"{machine}-{time}", "MessageType": "ua-data", "PublisherId": "plc4"}
    yield (
        f"opcua/json/data/plc4/slow/{machine}",
        head | {"Messages": [writer | {"Payload": fields}]},
    )


def thingsboard(machine, time, values):
    yield "v1/gateway/telemetry", {machine: [{"ts": time * 1000, "values": good(values)}]}


def umh(machine, time, values):
    for name, value in values.items():
        topic = f"umh/v1/works/hall2/{machine}/_historian/{name}"
        yield topic, {"timestamp_ms": time * 1000, "value": value}


def chirpstack(machine, time, values):
    device = {"applicationName": "hall2", "deviceName": machine, "devEui": "70b3d5000000002a"}
    radio = {"gatewayId": "0016c00100000007", "rssi": -81, "snr": 7.5}
    uplink = {"time": iso(time), "deviceInfo": device, "fCnt": 9, "fPort": 2, "data": "AAECAwQF"}
    topic = f"application/7/device/{machine}/event/up"
    yield topic, uplink | {"object": good(values), "rxInfo": [radio]}


LAYOUTS = {
    layout.__name__.replace("_", "-"): layout
    for layout in (
        *(telegraf, kepware, neuron, neuron_tags, thin_edge, opcua, thingsboard, umh, chirpstack),
    )
}


def messages(layout, readings):
    """Readings are (machine, time, values); messages are (topic, payload), in bytes."""
    return [
        (topic.encode(), json.dumps(body, separators=(",", ":")).encode())
        for reading in readings
        for topic, body in layout(*reading)
    ]


def sparkplug_story(readings):
    """(topic, payload as a table), with aliases, and by exception: only what has changed."""
    story = [("spBv1.0/works/NBIRTH/edge1", {"timestamp": readings[0][1] * 1000, "metrics": []})]
    last, aliases = {}, {}
    for machine, time, values in readings:
        birth, metrics = machine not in last, []
        changed = [name for name in values if birth or values[name] != last[machine][name]]
        # A reading in which nothing changed would otherwise leave no trace.
        for name in changed or list(values)[:1]:
            alias = aliases.setdefault((machine, name), len(aliases) + 1)
            metric = {"alias": alias, "timestamp": time * 1000, "value": values[name]}
            metrics.append(metric | ({"name": name} if birth else {}))
        last[machine] = values
        topic = f"spBv1.0/works/{'DBIRTH' if birth else 'DDATA'}/edge1/{machine}"
        story.append((topic, {"timestamp": time * 1000, "metrics": metrics}))
    return [(topic, body | {"seq": n % 256}) for n, (topic, body) in enumerate(story)]


def sparkplug_messages(readings):
    """Encoded with the gateway's own schema. `tests.rig.tahu` has an independent encoder."""

    def metric(value, name="", **fields):
        fields |= {"name": name.encode(), "datatype": 10} if name else {}
        return fields | ({"is_null": True} if value is None else {"double_value": value})

    return [
        (topic.encode(), payload_class()(**body | {"metrics": metrics}).SerializeToString())
        for topic, body in sparkplug_story(readings)
        for metrics in [[metric(**fields) for fields in body["metrics"]]]
    ]
