"""The manifests. With no cluster, each pod's command is run as a process on what it mounts."""

import json
import shutil
from contextlib import ExitStack

import kubernetes_validate
import pytest
import yaml

from edge.mqtt.blocking_client import BlockingClient
from forewarn.demo.children import free_port
from tests.rig.payloads import reading
from tests.rig.stage import DEPLOY, Box, LockedBroker, exec_form, image
from tests.rig.stress import no_room_to_write

FILES = sorted((DEPLOY / "kubernetes").glob("*.yaml"))
OBJECTS = {found["kind"]: found for f in FILES for found in yaml.safe_load_all(f.read_text())}
SET = OBJECTS["StatefulSet"]["spec"]
POD = SET["template"]["spec"]
(CONTAINER,) = POD["containers"]


@pytest.mark.parametrize("kind", OBJECTS)
def test_each_object_fits_the_api(kind):
    kubernetes_validate.validate(OBJECTS[kind], "1.37", strict=True)


def test_selectors_ports_and_the_user_agree():
    labels, service = SET["template"]["metadata"]["labels"], OBJECTS["Service"]
    policy = OBJECTS["NetworkPolicy"]["spec"]["podSelector"]["matchLabels"]
    assert labels == SET["selector"]["matchLabels"] == service["spec"]["selector"] == policy
    assert SET["serviceName"] == service["metadata"]["name"]
    assert service["spec"]["ports"][0]["targetPort"] == CONTAINER["ports"][0]["name"]
    assert "{runAsUser}:{runAsGroup}".format(**POD["securityContext"]) == image()["USER"]


def test_each_pod_scores_its_own_part_and_outlives_a_lost_broker_or_a_full_disk(plant, tmp_path):
    broker = LockedBroker(tmp_path)
    made = {name: tmp_path / name for name in ("forewarn-models", "forewarn-broker")}
    made[OBJECTS["ConfigMap"]["metadata"]["name"]] = config = tmp_path / "config"
    for folder in made.values():
        folder.mkdir()
    for name, text in OBJECTS["ConfigMap"]["data"].items():
        (config / name).write_text(text)
    shutil.copy(plant.model, made["forewarn-models"])
    for name in ("ca.pem", "gateway.password"):
        shutil.copy(broker.secrets / name, made["forewarn-broker"])
    volumes = dict.fromkeys(claim["metadata"]["name"] for claim in SET["volumeClaimTemplates"])
    for volume in POD["volumes"]:
        source = volume.get("configMap") or volume.get("secret") or {}
        volumes[volume["name"]] = made.get(source.get("name") or source.get("secretName"))
    mounts = {m["mountPath"]: volumes[m["name"]] for m in CONTAINER["volumeMounts"]}
    del mounts["/tmp"]  # where the test itself lives
    ((port_name, port),) = [(p["name"], p["containerPort"]) for p in CONTAINER["ports"]]

    def pod(name):
        box = Box(tmp_path / name, mounts, {8883: broker.port, port: free_port()}, ["mosquitto"])
        words = [word.replace("$(POD)", name) for word in CONTAINER["args"]]
        return stack.enter_context(box.run(exec_form(image()["ENTRYPOINT"]) + words))

    def passes(box, probe):
        request = CONTAINER[f"{probe}Probe"]["httpGet"]
        return request["port"] == port_name and box.status(request["path"]) == 200

    with ExitStack() as stack:
        name = OBJECTS["StatefulSet"]["metadata"]["name"]
        north, south = pods = [pod(f"{name}-{n}") for n in range(SET["replicas"])]
        for box in pods:
            box.until(lambda box=box: passes(box, "startup"))
            assert passes(box, "liveness") and not passes(box, "readiness")
        stack.enter_context(broker)
        north.until(lambda: all(passes(box, "readiness") for box in pods))
        with no_room_to_write(north), BlockingClient(broker.login("sensor")) as sender:
            for machine in ("north/a", "south/b", "south/c"):
                sender.send(f"sensors/{machine}", json.dumps(reading(0)).encode())
            sender.flush()
            north.until(lambda: north.metric("disk_full"))
            assert passes(north, "liveness") and not passes(north, "readiness")
        north.until(lambda: passes(north, "readiness"))
        south.until(lambda: [box.metric("readings_total") for box in pods] == [1, 2])
