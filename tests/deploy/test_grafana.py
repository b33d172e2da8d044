"""What can be checked with no Grafana. test_monitoring.py runs the queries."""

import re
from collections import Counter

import pytest
import yaml

from tests.rig.monitoring import DEPLOY, shipped_dashboards

PROVISIONING = DEPLOY / "grafana/provisioning"
BOARDS = shipped_dashboards()


def test_each_dashboard_is_provisioned_under_its_own_name():
    (provider,) = yaml.safe_load((PROVISIONING / "dashboards/forewarn.yml").read_text())[
        "providers"
    ]
    assert provider["options"]["path"] == "/var/lib/grafana/dashboards"
    assert len({board["uid"] for board in BOARDS}) == len({board["title"] for board in BOARDS}) == 3
    assert not any("id" in board for board in BOARDS)


@pytest.mark.parametrize("board", BOARDS, ids=lambda board: board["uid"])
def test_panels_use_the_provisioned_source_and_declared_variables(board):
    sources = yaml.safe_load((PROVISIONING / "datasources/prometheus.yml").read_text())
    (source,) = sources["datasources"]
    declared = {variable["name"] for variable in board["templating"]["list"]}
    used = set()
    for panel in board["panels"]:
        assert panel["datasource"] == {"type": source["type"], "uid": source["uid"]}
        assert len({target["refId"] for target in panel["targets"]}) == len(panel["targets"])
        used.update(*(re.findall(r"\$(\w+)", target["expr"]) for target in panel["targets"]))
    assert used - {"__rate_interval"} == declared


@pytest.mark.parametrize("board", BOARDS, ids=lambda board: board["uid"])
def test_panels_tile_the_page(board):
    assert len({panel["id"] for panel in board["panels"]}) == len(board["panels"])
    cells = Counter(
        (place["x"] + across, place["y"] + down)
        for place in (panel["gridPos"] for panel in board["panels"])
        for across in range(place["w"])
        for down in range(place["h"])
    )
    height = max(y for _, y in cells) + 1
    assert cells == {(x, y): 1 for x in range(24) for y in range(height)}
