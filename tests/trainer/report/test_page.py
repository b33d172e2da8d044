import os
import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from tests.rig.programs import find
from tests.trainer.fleets import SETTINGS, fleet
from trainer.commands.train import train

MARKUP = "<img src=x onerror=\"document.title='ran'\">"
QUIET = "gpu", "quic", "background-networking", "component-update", "sync"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    history, out = fleet(), tmp_path_factory.mktemp("report") / "pumps.onnx"
    readings = replace(history.readings, signals=(MARKUP, "heat", "hum", "load"))
    said = train(replace(history, readings=readings), replace(SETTINGS, hidden=(8,)), out)
    return out.with_suffix(".html"), said


def test_it_opens_with_the_verdict_and_shows_the_evidence(report):
    page, said = report[0].read_text("utf-8"), report[1]
    assert "caught 12 of 12 failures, with 0 false alerts" in re.search("<h1.*</h1>", page)[0]
    for text in (page, said):
        for words in ("recall", "precision", "lead time", "likely", "never fails", "single neuron"):
            assert words in text
    assert list(dict.fromkeys(re.findall("<h3>(.*?)[:<]", page))) == [
        *("Precision and recall", "Calibration", "Loss", "Remaining life against truth"),
        *("Decision map", "Which signals matter", "m00", "m01"),
    ]
    assert not re.search(r"\bnan\b", page)


def test_it_needs_no_other_file_and_keeps_names_as_text(report):
    page = report[0].read_text("utf-8")
    assert not re.search(r"<(script|link|img)|https?:|url\(", page)
    assert re.search(r'class="bars">\s*<span>&lt;img src=x', page)


def test_chromium_draws_it(report, tmp_path):
    options = [f"--disable-{name}" for name in QUIET] + ["--headless", "--no-first-run"]
    options += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    options += [f"--user-data-dir={tmp_path}", "--dump-dom", report[0].as_uri()]
    shown = subprocess.run([find("chromium"), *options], capture_output=True, text=True, timeout=60)
    assert "<title>pumps.onnx: Forewarn report</title>" in shown.stdout
    assert shown.stdout.count("<svg") >= 7 and "<img" not in shown.stdout


def test_with_shuffled_labels_it_says_that_there_is_no_skill(tmp_path):
    history, rng = fleet(20, lives=4, worn=False), np.random.default_rng(0)
    events = [
        type(e)(e.machine, "failure", rng.uniform(1, 280), clock_epoch=0)
        for e in history.events[::3]
    ]
    said = train(replace(history, events=events), SETTINGS, tmp_path / "m.onnx")
    assert "has no skill" in said and "has no skill" in (tmp_path / "m.html").read_text("utf-8")


def test_it_says_so_when_a_threshold_does_as_well(tmp_path):
    history = fleet(4)
    history.readings.values[:, 0] -= history.readings.values[:, 3] / 5
    said = train(history, SETTINGS, tmp_path / "m.onnx")
    assert "no better than a plain threshold" in said
    assert "does not beat the best single threshold (wear ≥ 2" in said
    assert "only 4 failures" in said


def test_sensors_that_say_nothing_get_no_credit_for_age(report, tmp_path):
    said = train(fleet(worn=False), SETTINGS, tmp_path / "m.onnx")
    assert "age alone" in said and 'h1 class="good"' not in (tmp_path / "m.html").read_text("utf-8")
    assert "age alone" not in report[1]
