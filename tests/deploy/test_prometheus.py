import subprocess

import pytest
import yaml

from tests.rig.monitoring import DEPLOY, shipped_rules
from tests.rig.programs import find

FOLDER = DEPLOY / "prometheus"
CASES = sorted((FOLDER / "tests").glob("*.yml"))


def promtool(*arguments):
    done = subprocess.run([find("promtool"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_config_and_its_rules_are_valid():
    promtool("check", "config", "--lint-fatal", FOLDER / "prometheus.yml")


@pytest.mark.parametrize("cases", CASES, ids=lambda path: path.stem)
def test_the_rules_pass_their_cases(cases):
    promtool("test", "rules", cases)


def test_every_alert_is_seen_firing_and_quiet_and_every_record_is_checked():
    cases = [case for path in CASES for case in yaml.safe_load(path.read_text())["tests"]]
    checks = [check for case in cases for check in case.get("alert_rule_test", ())]
    alerts = {rule["alert"] for rule in shipped_rules("alert")}
    assert {check["alertname"] for check in checks if check["exp_alerts"]} == alerts
    assert {check["alertname"] for check in checks if not check["exp_alerts"]} == alerts
    asked = " ".join(check["expr"] for case in cases for check in case.get("promql_expr_test", ()))
    assert [rule for rule in shipped_rules("record") if rule["record"] not in asked] == []


def test_every_alert_says_what_to_do_and_is_in_the_manual():
    manual = (DEPLOY.parent / "docs/monitoring.md").read_text()
    for rule in shipped_rules("alert"):
        assert set(rule["annotations"]) == {"summary", "action"}
        assert f"`{rule['alert']}`" in manual
