import numpy as np
import pytest

from edge.config.load import load_config
from edge.core.errors import UserError
from edge.store.model_file import load_pipeline
from tests.edge.detectors.plant import Plant, send_in_random_batches

LIMIT = '[[alerts.limits]]\nsignal = "heat"\n'
_ = np.nan


def timeline(keys, values, **options):
    plant, marks = Plant(LIMIT + keys.replace(";", "\n"), **options), ""
    for value in values:
        alert = plant.send(heat=[value], hum=[1]).engine.state.alerts["limit"].open.get(0)
        marks += alert.severity[0] if alert else "."
    return marks


@pytest.mark.parametrize(
    ("keys", "values", "marks"),
    [
        ("high = 80", [70, 80, 80.1, 60], "..w."),
        ("low = 2", [_, 3, 1.9, 2.01, 3], "..ww."),
        ("low = -5; high = 5; deadband = 1", [6, 4.5, 4, -6, -4.5, -4], "ww.ww."),
        ("high = 80; deadband = 0", [81, 80, 81], "w.w"),
        ("high = 80", [81, 79, 81, 79, 78.5, 70], "wwwww."),
        ("high = 50.5", [50.6, *[50, 50.01] * 4], "wwwwwww.."),
        ("high = 50.5; deadband = 1", [50.6, *[50, 50.01] * 4], "wwwwwwwww"),
        ("high = 80", [90, _, _, -9999, 60], "wwww."),
        ("high = 80", [60, 32767, 32767], "..."),
        ('high = 80; delay = "20m"', [81, 81, 79.9, 81, 81, 81, 60], ".....w."),
        ('high = 80; delay = "20m"', [81, _, _, _, 81], "....w"),
        ("high = 80; critical_high = 95", [81, 96, 85, 60, 81], "wcc.w"),
        ("low = 2; critical_low = 2", [3, 1], ".c"),
    ],
)
def test_a_limit_raises_and_clears(keys, values, marks):
    assert timeline(keys, values) == marks


def test_a_delay_runs_on_the_machines_own_clock():
    assert timeline("high = 80; delay = 3", [81] * 5, wall=False, interval=1) == "...ww"


@pytest.mark.parametrize(("level", "noise"), [(80, 0.3), (4.5, 0.12), (0, 1)])
def test_hovering_is_one_episode_by_default(level, noise):
    rng = np.random.default_rng(0)
    mean = np.repeat([level - 12 * noise, level, level - 12 * noise], 100)
    plant = Plant(f"{LIMIT}high = {level}").send(heat=rng.normal(mean, noise))
    assert [state for state, _ in plant.said("limit")] == ["raised", "cleared"]


def test_each_machine_gets_its_own_limits_in_words():
    toml = f"""{LIMIT}high = 80\ncritical_high = 95\nmachines = "pump-*"
    {LIMIT}high = 200\nmachines = "fan"
    [[alerts.limits]]\nsignal = "flow"\nlow = 2\nmachines = "pump-[1]"
    """
    plant = Plant(toml).send(["fan", "pump-[1]", "pump-1"], heat=[85.5, 85.5, 99], flow=[3, 1, 1])
    assert [alert.machine for alert in plant.alerts] == ["pump-[1]"] * 3 + ["pump-1"] * 2
    first, second, third = plant.alerts[:3]
    assert first.text == "pump-[1]: heat is 85.5 °C, above its high limit of 80 °C."
    assert second.text.endswith("; flow is 1, below its low limit of 2.") and second.id == first.id
    assert "above its critical high limit of 95 °C" in third.text
    reasons = [(r.signal, r.value, r.normal, r.unit, r.share) for r in third.reasons]
    assert reasons == [("heat", 99, 95, "°C", 0.5), ("flow", 1, 2, None, 0.5)]


def test_a_limit_on_a_signal_that_nobody_sends_is_logged_once(caplog):
    Plant(f"{LIMIT}high = 1").send(heat=[0, 0])
    assert not caplog.text
    Plant(f"{LIMIT}high = 1").send(haet=[2, 2]).send(haet=[2, 2])
    assert caplog.text.count("alerts.limits names 'heat'") == 1


def one_at_a_time(values, level, sign, delay, least, most):
    firing, since, last, noise = False, None, None, 0
    for row, value in enumerate(values):
        if not np.isnan(value):
            if last is not None:
                noise += (min(abs(value - last), most) - noise) / 16
            last, beyond = value, sign * (value - level)
            since = None if beyond <= 0 else row if since is None else since
            if since is not None and row - since >= delay:
                firing = True
            elif beyond <= -min(max(3 * noise, least), most):
                firing = False
        yield firing


@pytest.mark.parametrize("seed", range(4))
def test_batches_agree_with_one_reading_at_a_time(seed):
    rng = np.random.default_rng(seed)
    values = 50 + 12 * np.sin(rng.normal(0, 0.2, (3, 400, 1)).cumsum(axis=1))
    values += rng.normal(0, 0.2, values.shape)
    values[rng.random(values.shape) < 0.2] = np.nan
    toml = f"""{LIMIT}low = 42\nhigh = 55\ncritical_high = 60\ndelay = "{10 * seed}m"
    {LIMIT}high = 48\ndeadband = 3\nmachines = "m1"
    """
    scores = send_in_random_batches(Plant(toml), "limit", ("heat",), values, rng)
    for machine, own in enumerate(values[..., 0]):
        bounds = [(42, -1, 0.75), (55, 1, 0.75), (60, 1, 1)]
        each = [s * np.array([*one_at_a_time(own, *b, seed, 0.26, 1.3)]) for *b, s in bounds]
        each.append(0.75 * (machine == 1) * np.array([*one_at_a_time(own, 48, 1, 0, 3, 3)]))
        np.testing.assert_array_equal(scores[machine], np.max(each, axis=0))
    assert set(scores.ravel()) == {0, 0.75, 1}


@pytest.mark.parametrize(
    ("toml", "said"),
    [
        (LIMIT, r"alerts.limits\[1\]: it has no bound"),
        ("[[alerts.limits]]\nhigh = 1", "missing required field `signal`"),
        (LIMIT + "hihg = 1", "did you mean high"),
        (LIMIT + 'high = "80"', r"alerts.limits\[1\].high is '80'"),
        (LIMIT + "high = nan", "high is nan; give a finite"),
        (LIMIT + "high = 1\nlow = 1", r"low is 1; it must be below high \(1\)"),
        (LIMIT + "critical_high = 1", "critical_high needs high"),
        (LIMIT + "high = 2\ncritical_high = 1", "must not be above critical_high"),
        (LIMIT + "low = 1\ncritical_low = 2", "critical_low is 2; it must not be above low"),
        (LIMIT + "high = 1\ndeadband = -1", "deadband is -1"),
        (LIMIT + "low = 0\nhigh = 1\ndeadband = 1", "less than from low to high"),
        (LIMIT + 'high = 1\ndelay = "soon"', "delay: 'soon' is not a duration"),
        (LIMIT + "high = 1\ndelay = 5", r"limits\[1\].delay is 5.*add s, m, h or d"),
        ('learn = 400\nsensors.delay = "5m"', "sensors.delay is 5m.*bare number"),
        ("sensors.ranges.heat = {low = 2, high = 1}", "sensors.ranges.heat: low is 2"),
        ("sensors.ranges.heat = {max = 1}", "unknown key sensors.ranges.heat.max"),
    ],
)
def test_a_mistake_in_the_config_is_named(tmp_path, toml, said):
    (path := tmp_path / "forewarn.toml").write_text(toml)
    with pytest.raises(UserError, match=said):
        load_pipeline(load_config(path))
