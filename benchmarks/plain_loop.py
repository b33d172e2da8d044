"""The usual gateway: stock paho, json.loads, one onnxruntime call a message, and three metrics.

Its network is one small MLP on the raw reading. It has no features, alerts, scorecard or disk.
"""

import json
import os
import sys
import time
from itertools import pairwise

import numpy as np
import paho.mqtt.client as paho
from onnx import TensorProto, helper, numpy_helper
from prometheus_client import Counter, Gauge, Histogram, start_http_server

from simulator.plant import UNITS


def network():
    rng, nodes, weights, source = np.random.default_rng(0), [], [], "x"
    for n, shape in enumerate(pairwise([len(UNITS), 64, 32, 1])):
        for name, size in ((f"w{n}", shape), (f"b{n}", shape[1])):
            weights.append(numpy_helper.from_array(rng.normal(size=size).astype("f"), name))
        nodes.append(helper.make_node("Gemm", [source, f"w{n}", f"b{n}"], [f"z{n}"]))
        nodes.append(
            helper.make_node("Relu" if n < 2 else "Sigmoid", [f"z{n}"], [source := f"a{n}"])
        )
    ends = ([helper.make_tensor_value_info(n, TensorProto.FLOAT, None)] for n in ("x", source))
    graph = helper.make_graph(nodes, "plain", *ends, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main(broker_port, http_port, protocol):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        network().SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    readings, risk = Counter("readings", "Scored."), Gauge("risk", "Latest.", ["machine"])
    latency = Histogram("latency_seconds", "To score one.")

    def on_message(_, __, message):
        began, reading = time.perf_counter(), json.loads(message.payload)
        row = np.array([[reading.get(name, 0) for name in UNITS]], np.float32)
        risk.labels(message.topic.partition("/")[2]).set(session.run(None, {"x": row})[0][0, 0])
        readings.inc()
        latency.observe(time.perf_counter() - began)

    version = paho.MQTTv5 if protocol == "5" else paho.MQTTv311
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=version)
    client.on_connect = lambda *_: client.subscribe("sensors/+", 1)
    client.on_subscribe = lambda *_: start_http_server(int(http_port), "127.0.0.1")
    client.on_message = on_message
    client.connect("127.0.0.1", int(broker_port))
    client.loop_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
