"""From a config and its model files to the groups and detectors that the engine runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from edge.config.alerts import Alerts
from edge.config.checks import Sensors
from edge.config.config import Config
from edge.config.groups import Watching
from edge.core.clock import Duration
from edge.core.errors import UserError
from edge.core.event_time import Pace
from edge.core.running_rule import Running
from edge.detectors.anomaly.detector import Anomaly
from edge.detectors.base import Detector
from edge.detectors.failure_risk import FailureRisk
from edge.detectors.limits import Limits
from edge.detectors.sensor.detector import SensorCheck
from edge.engine.group_spec import Plan, plan_for
from edge.engine.groups import Group
from edge.engine.run_state import Duty
from edge.model.inference import Model, NormalModel, Served, load, machine_model

_READINGS_IN_HORIZON, _READINGS_IN_LEARNING = 144, 400  # guesses, where no model says


@dataclass(frozen=True, slots=True)
class Setup:
    """All that a step's result depends on, besides the state and the input."""

    plans: tuple[Plan, ...]  # the last takes every other machine
    pace: Pace
    alerts: Alerts
    sensors: Sensors
    units: dict[str, str]
    max_machines: int
    listener: str | None


@dataclass(frozen=True, slots=True)
class Kit:
    """A setup, ready to run."""

    setup: Setup
    served: Sequence[Served | None]  # by group
    groups: Sequence[Group]

    @property
    def models(self) -> list[Model | None]:
        """By group: those that foretell failures."""
        return [model if isinstance(model, Model) else None for model in self.served]


def load_kit(config: Config) -> Kit:
    return kit_for(config, {path: load(path, machine_model) for path in config.model_files})


def kit_for(config: Config, loaded: Mapping[Path, Served]) -> Kit:
    tables: list[tuple[str, Watching]] = [(group.machines, group) for group in config.groups]
    tables.append(("*", config))
    models = [loaded[table.model] if table.model else None for _, table in tables]
    paces = [model.manifest.pace for model in reversed(models) if model]
    if len({pace.wall for pace in paces}) > 1:
        raise UserError(
            "some of the models run on wall time and others on a counter; give each kind its own "
            "gateway"
        )
    wall = paces[0].wall if paces else Duration.parse(config.learn or config.horizon or "1d").wall
    plans = [
        plan_for(machines, table, config, model, wall)
        for (machines, table), model in zip(tables, models, strict=True)
    ]
    rest = plans[-1]
    interval = min(rest.horizon / _READINGS_IN_HORIZON, rest.learn / _READINGS_IN_LEARNING)
    pace = paces[0] if paces else Pace(wall, rest.horizon, interval if wall else max(interval, 1))
    listener = f"@{config.name}" if config.alerts.silent else None
    units, most = config.history.units, config.limits.machines
    setup = Setup(tuple(plans), pace, config.alerts, config.sensors, units, most, listener)
    return unpacked(setup, models)


def unpacked(setup: Setup, models: Sequence[Served | None] | None = None) -> Kit:
    models = models or [machine_model(plan.model) if plan.model else None for plan in setup.plans]
    groups = [_group(setup, plan, model) for plan, model in zip(setup.plans, models, strict=True)]
    return Kit(setup, models, groups)


def _group(setup: Setup, plan: Plan, model: Served | None) -> Group:
    learn = Duration(plan.learn, setup.pace.wall)
    units = (model.manifest.units if model else {}) | setup.units
    detectors: list[Detector] = []
    if setup.sensors.enabled:
        expected = model.manifest.features.signals if isinstance(model, Model) else ()
        detectors.append(SensorCheck(setup.sensors, learn, expected, units))
    if isinstance(model, Model):
        detectors.append(FailureRisk(model, setup.alerts.rule(model.manifest)))
    if setup.alerts.anomaly:
        trained = model if isinstance(model, NormalModel) else None
        detectors.append(Anomaly(learn, plan.context, units, not plan.running, trained))
    if setup.alerts.limits:
        detectors.append(Limits(setup.alerts.limits, learn.wall, units))
    duty = Duty(Running.parse(plan.running), plan.startup) if plan.running else Duty()
    return Group(detectors, plan.horizon, plan.machines, duty)
