"""From a config and its model files to the groups and detectors that the engine runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from edge.checks.limits import Limits
from edge.checks.sensors import SensorCheck
from edge.clock import Duration
from edge.config.alerts import Alerts
from edge.config.checks import Sensors
from edge.config.config import Config
from edge.config.groups import Watching
from edge.engine.detector import Detector
from edge.engine.duty import Duty
from edge.engine.group import Group
from edge.engine.timeline import Pace
from edge.errors import UserError
from edge.model.risk import FailureRisk
from edge.model.runtime import Model, NormalModel, load, machine_model
from edge.normal.anomaly import Anomaly
from edge.running import Running

_HORIZON_S = 86_400.0
_LEARN_HORIZONS = 14
_STARTUPS_IN_LEARNING = 336  # an hour in two weeks
_READINGS_IN_HORIZON, _READINGS_IN_LEARNING = 144, 400  # guesses, where no model says

Served = Model | NormalModel


@dataclass(frozen=True, slots=True)
class Plan:
    """For one group, with every default filled in. Times are in clock units."""

    machines: str
    model: bytes | None
    horizon: float
    learn: float
    context: tuple[str, ...]
    running: str | None
    startup: float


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
        _plan(machines, table, config, model, wall)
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


def _plan(machines: str, table: Watching, top: Config, model: Served | None, wall: bool) -> Plan:
    def amount(key: str) -> float | None:
        given = getattr(top if getattr(table, key) is None else table, key)
        duration = None if given is None else Duration.parse(given)
        if duration and duration.amount and duration.wall != wall:
            remedy = "wall time; add s, m, h or d" if wall else "a counter; give a bare number"
            raise UserError(f"{key} is {given}, but the clock is {remedy}")
        return duration.amount if duration else None

    learn, startup = amount("learn"), amount("startup")
    horizon = model.manifest.pace.horizon if isinstance(model, Model) else amount("horizon")
    context, running = table.context or top.context, table.running or top.running
    if isinstance(model, NormalModel):
        _check_normal(model, context, top.alerts)
        learn, horizon = learn or model.manifest.learn, horizon or model.manifest.pace.horizon
        context = model.manifest.columns.context
    horizon = horizon or (learn if learn and not wall else _HORIZON_S)
    learn = learn or _LEARN_HORIZONS * horizon
    if model:
        columns = model.manifest.columns
        context, running = context or columns.context, running or columns.running
    return Plan(
        machines,
        model.content if model else None,
        horizon,
        learn,
        context if isinstance(model, NormalModel) else context or top.history.context,
        running,
        learn / _STARTUPS_IN_LEARNING if startup is None else startup,
    )


def _check_normal(model: NormalModel, context: tuple[str, ...], alerts: Alerts) -> None:
    trained = model.manifest.columns.context
    if context and set(context) != set(trained):
        raise UserError(
            f"the context is {', '.join(context)}, but the model of normal behaviour was trained "
            f"with {', '.join(trained) or 'none'}; leave it unset, or train again"
        )
    if not alerts.anomaly:
        raise UserError("alerts.anomaly is off, and a model of normal behaviour raises no other")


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
