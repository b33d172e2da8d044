"""Prometheus and Alertmanager on the shipped files, with other addresses and shorter intervals."""

import json
import os
import re
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import yaml

from forewarn.demo.children import free_port
from tests.rig.gateway import Prometheus, get
from tests.rig.mail import MailServer
from tests.rig.programs import Server, find

DEPLOY = Path(__file__).parents[2] / "deploy"


def shipped_rules(sort):
    """`sort` is "alert" or "record"."""
    files = [yaml.safe_load(path.read_text()) for path in (DEPLOY / "prometheus/rules").iterdir()]
    return [r for file in files for group in file["groups"] for r in group["rules"] if sort in r]


def shipped_dashboards():
    return [json.loads(path.read_text()) for path in sorted(DEPLOY.glob("grafana/dashboards/*"))]


@contextmanager
def monitored(folder, *gateways):
    with (
        MailServer(folder) as mail,
        Alertmanager(folder, mail) as alertmanager,
        ShippedPrometheus(folder, alertmanager, *gateways) as prometheus,
    ):
        yield prometheus, alertmanager, mail


def _copy(source, target, *changes):
    """Each change must apply, so that no shipped address is ever dialled."""
    text = source.read_text()
    for pattern, replacement in changes:
        text, count = re.subn(pattern, replacement, text)
        assert count, f"{source} has no {pattern}"
    target.write_text(text)


class Alertmanager(Server):
    def __init__(self, folder, mail):
        self.program, self.address = find("prometheus-alertmanager"), f"127.0.0.1:{free_port()}"
        self.folder, self.log_path, self.mail = folder, folder / "alertmanager.log", mail
        _copy(
            DEPLOY / "alertmanager/alertmanager.yml",
            folder / "alertmanager.yml",
            (r"smtp\.example\.com:587", mail.address),
            (r"(group_wait|group_interval): \w+", r"\1: 250ms"),
        )

    def start(self):
        flags = [
            f"--config.file={self.folder / 'alertmanager.yml'}",
            f"--storage.path={self.folder / 'alertmanager'}",
            f"--web.listen-address={self.address}",
            "--cluster.listen-address=",
        ]
        self.launch([self.program, *flags], env=os.environ | {"SSL_CERT_FILE": self.mail.authority})
        self.until(lambda: get(f"http://{self.address}/-/ready")[0] == 200)
        return self

    def alerts(self, name):
        """The labels of each one that is firing."""
        alerts = json.loads(get(f"http://{self.address}/api/v2/alerts")[1])
        return [alert["labels"] for alert in alerts if alert["labels"]["alertname"] == name]


class ShippedPrometheus(Prometheus):
    def __init__(self, folder, alertmanager, *gateways):
        super().__init__(folder)
        _copy(
            DEPLOY / "prometheus/prometheus.yml",
            self.config,
            (r'\["gateway:9788"\]', json.dumps([gateway.address for gateway in gateways])),
            ("alertmanager:9093", alertmanager.address),
            (r"_interval: \w+", "_interval: 1s"),
        )
        (folder / "rules").mkdir()
        for rules in (DEPLOY / "prometheus/rules").iterdir():
            (folder / "rules" / rules.name).write_text(
                rules.read_text().replace("for: 1m", "for: 1s")
            )

    def api(self, path, **parameters):
        answer = json.loads(get(f"http://{self.address}/api/v1/{path}?{urlencode(parameters)}")[1])
        assert answer["status"] == "success", (parameters, answer)
        return answer["data"]

    def table(self, expression, *labels):
        """Each series' value, by these labels."""
        return {
            tuple(series["metric"][label] for label in labels): float(series["value"][1])
            for series in self.api("query", query=expression)["result"]
        }
