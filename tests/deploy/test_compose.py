"""The Compose file and the image. With no container engine, what they hold is run as processes."""

import json
import re
import shutil
import subprocess
import tomllib
from contextlib import ExitStack
from pathlib import Path

import yaml

from forewarn.demo.children import free_port, listening
from tests.rig.gateway import Prometheus, get
from tests.rig.programs import find
from tests.rig.stage import DEPLOY, ROOT, Box, exec_form, image, make_secrets

FILE = DEPLOY / "compose/compose.yaml"
COMPOSE = yaml.safe_load(FILE.read_text())
SERVICES = COMPOSE["services"]
# What the images of others run, by its name in Debian.
ENTRYPOINTS = {"prometheus": ["prometheus"], "alertmanager": ["prometheus-alertmanager"]}


def mounts_of(service, home, volumes):
    mounts = {image()["VOLUME"]: None} if "build" in service else {}
    for volume in service.get("volumes", []):
        source, target, *_ = volume.split(":")
        mounts[target] = volumes.get(source) if source in COMPOSE["volumes"] else home / source
    for secret in service.get("secrets", []):
        if isinstance(secret, str):
            secret = {"source": secret, "target": f"/run/secrets/{secret}"}
        mounts[secret["target"]] = home / COMPOSE["secrets"][secret["source"]]["file"]
    return mounts


def command_of(name):
    service = SERVICES[name]
    if "build" not in service:
        return ENTRYPOINTS.get(name, []) + service["command"]
    entrypoint = service.get("entrypoint") or exec_form(image()["ENTRYPOINT"])
    return entrypoint + (service.get("command") or exec_form(image()["CMD"]))


def test_compose_accepts_the_file():
    subprocess.run([find("docker-compose"), "--file", FILE, "config", "--quiet"], check=True)


def test_the_stack_trains_scores_over_tls_and_is_scraped(tmp_path):
    home = shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=lambda *_: ["secrets"]) / "compose"
    folder, *hosts = re.search(r"make-secrets.sh (.*)", FILE.read_text())[1].split()
    assert "mosquitto" in hosts
    make_secrets(home / folder, *hosts)
    # Discovery and the first scrape would take a whole interval.
    scraping = home.parent / "prometheus/prometheus.yml"
    scraping.write_text(scraping.read_text().replace("15s", "1s"))
    published = [port for service in SERVICES.values() for port in service.get("ports", [])]
    ports, volumes = {int(port.split(":")[-1]): free_port() for port in published}, {}

    def box(name):
        return Box(tmp_path / name, mounts_of(SERVICES[name], home, volumes), ports, SERVICES)

    def up(name):
        started = box(name).run(command_of(name), SERVICES[name].get("working_dir", "/"))
        return stack.enter_context(started)

    with ExitStack() as stack:
        _, prometheus, trainer = up("alertmanager"), up("prometheus"), up("trainer")
        assert trainer.process.wait(300) == 0, trainer.log
        volumes["models"] = trainer.path("/models")

        gateway, alive = up("gateway"), exec_form(image()["HEALTHCHECK"])
        ready = SERVICES["gateway"]["healthcheck"]["test"][1:]
        gateway.until(lambda: gateway.status("/healthz") == 200)
        assert gateway.passes(alive) and not gateway.passes(ready)
        up("mosquitto").until(lambda: listening(ports[8883]))
        gateway.until(lambda: gateway.passes(ready))

        up("simulator").until(lambda: gateway.metric("machine_risk_ratio"))
        prometheus.address = f"127.0.0.1:{ports[9090]}"
        prometheus.until(lambda: get(f"http://{prometheus.address}/-/ready")[0] == 200)
        prometheus.until(lambda: Prometheus.query(prometheus, "forewarn_readings_total > 0"))
        found = json.loads(get(f"http://{prometheus.address}/api/v1/alertmanagers")[1])
        (alertmanager,) = found["data"]["activeAlertmanagers"]
        assert get(alertmanager["url"])[0] == 200
        assert gateway.stop() == 0 and not gateway.passes(alive)

    grafana, settings = box("grafana"), SERVICES["grafana"]["environment"]
    assert len(grafana.path(settings["GF_SECURITY_ADMIN_PASSWORD__FILE"]).read_text()) > 30
    (provider,) = grafana.path("/etc/grafana/provisioning/dashboards").iterdir()
    dashboards = Path(yaml.safe_load(provider.read_text())["providers"][0]["options"]["path"])
    assert dashboards.is_relative_to(grafana.folder) and list(dashboards.glob("*.json"))


def test_nothing_is_open_to_the_network_or_runs_with_privileges():
    for name, service in SERVICES.items():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", [])), name
        assert service["read_only"] and service["cap_drop"] == ["ALL"], name
    assert int(image()["USER"].partition(":")[0]) > 0


def test_the_image_is_built_from_what_the_package_needs_and_nothing_else():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    needed = {*packages, project["project"]["readme"], "pyproject.toml", "constraints.txt"}
    assert "*" in rules and {rule[1:] for rule in rules if rule.startswith("!")} == needed
    for build in (service["build"] for service in SERVICES.values() if "build" in service):
        assert (FILE.parent / build["context"]).resolve() == ROOT
        assert ROOT / build["dockerfile"] == DEPLOY / "container/Dockerfile"
