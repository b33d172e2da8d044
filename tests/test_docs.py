import re
from pathlib import Path

import pytest

from edge.config.load import load_config
from tests.rig.gateway import Gateway

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_documented_config_is_the_default_one(tmp_path):
    text = re.search(r"```toml\n(.*?)```", (ROOT / "docs/config.md").read_text(), re.DOTALL)[1]
    (tmp_path / "config.toml").write_text(text)
    assert load_config(tmp_path / "config.toml") == load_config(None)


def test_every_metric_and_reason_is_documented(plant, broker, tmp_path):
    manual = "".join(page.read_text() for page in PAGES)
    with Gateway(tmp_path, plant.model, broker.url) as gateway:
        # By their headers, which those with no series yet have too.
        names = set(re.findall(r"^# TYPE forewarn_(\w+)", gateway.get("/metrics")[1], re.M))
        reasons = {sample.labels.get("reason") for sample in gateway.samples()} - {None}
    assert {"readings_total", "drift_ratio"} <= names and "not_json" in reasons
    assert [reason for reason in reasons if f"`{reason}`" not in manual] == []
    tables = (ROOT / "docs/monitoring.md").read_text().partition("## Metrics")[2]
    assert set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|(.*?)\|", tables, re.M)))) == names


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
