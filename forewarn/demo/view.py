"""Prints what any subscriber and any Prometheus would see of the demo."""

import json
import shutil
import textwrap
from urllib.request import ProxyHandler, build_opener

import typer
from prometheus_client.parser import text_string_to_metric_families

from edge.mqtt.inbox import Inbox

_COLOURS = {"ALERT": "red", "cleared": "green", "FAILURE": "magenta", "repair": "blue"}


class View:
    def __init__(self, url: str) -> None:
        self._url = url
        self._open = build_opener(ProxyHandler({})).open  # loopback is not for a proxy
        self._shown = ""

    def is_ready(self) -> bool:
        try:
            self._get("/readyz")
        except OSError:
            return False
        return True

    def show_messages(self, inbox: Inbox) -> None:
        for topic, payload in zip(inbox.topics, inbox.payloads, strict=True):
            if not isinstance(payload, bytes):
                continue
            message = json.loads(payload)
            if "state" in message:
                label = "ALERT" if message["state"] == "raised" else "cleared"
                text = message["text"]
            else:
                label = "FAILURE" if message["kind"] == "failure" else "repair"
                text = f"{topic.decode().rpartition('/')[2]}: {message.get('note', 'preventive')}"
            _line(message["time"][5:16].replace("T", " "), label, text)

    def show_scorecard(self, always: bool = False) -> None:
        values = {
            (sample.name.removeprefix("forewarn_"), sample.labels.get("outcome")): sample.value
            for family in text_string_to_metric_families(self._get("/metrics"))
            for sample in family.samples
            if sample.labels.get("level", "alert") == "alert"
            and sample.labels.get("kind", "failure_risk") == "failure_risk"
        }
        ratios = ", ".join(
            f"{name} {'n/a' if value is None else f'{value:.2f}'}"
            for name in ("precision", "recall")
            for value in [values.get((f"{name}_ratio", None))]
        )
        counts = ", ".join(f"{values['outcomes', o]:.0f} {o}" for o in ("true", "false", "missed"))
        if always or counts != self._shown:
            self._shown = counts
            readings = values["readings_total", None]
            _line("", "live", f"{ratios} ({counts}; {readings:,.0f} readings)")

    def _get(self, path: str) -> str:
        with self._open(self._url + path, timeout=10) as response:
            return str(response.read().decode())


def _line(time: str, label: str, text: str) -> None:
    width = max(shutil.get_terminal_size((400, 24)).columns - 22, 40)
    styled = typer.style(f"{label:<7}", fg=_COLOURS.get(label), bold=label != "cleared")
    typer.echo(f"{time:<11}  {styled}  " + ("\n" + " " * 22).join(textwrap.wrap(text, width)))
