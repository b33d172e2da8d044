"""From a config and its model files to the groups and detectors that the engine runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from edge.config.alerts import Alerts
from edge.config.checks import Sensors
from edge.config.config import Config
from edge.config.groups import WatchSettings
from edge.core.clock import Duration
from edge.core.errors import UserError
from edge.core.event_time import TimeBase
from edge.core.run_condition import RunCondition
from edge.detectors.anomaly.detector import AnomalyDetector
from edge.detectors.base import Detector
from edge.detectors.failure_risk import FailureRiskDetector
from edge.detectors.limits import LimitDetector
from edge.detectors.sensor.detector import SensorDetector
from edge.engine.group_spec import GroupSpec, group_spec_for
from edge.engine.groups import Group
from edge.engine.run_state import RunRule
from edge.model.inference import MachineModel, Model, NormalModel, machine_model
from edge.store.model_file import load

_READINGS_IN_HORIZON, _READINGS_IN_LEARNING = 144, 400  # guesses, where no model says


@dataclass(frozen=True, slots=True)
class PipelineSpec:
    """All that a step's result depends on, besides the state and the input."""

    groups: tuple[GroupSpec, ...]  # the last takes every other machine
    time_base: TimeBase
    alerts: Alerts
    sensors: Sensors
    units: dict[str, str]
    max_machines: int
    listener: str | None


@dataclass(frozen=True, slots=True)
class Pipeline:
    """A setup, ready to run."""

    spec: PipelineSpec
    served: Sequence[MachineModel | None]  # by group
    groups: Sequence[Group]

    @property
    def models(self) -> list[Model | None]:
        """By group: those that foretell failures."""
        return [model if isinstance(model, Model) else None for model in self.served]


def load_pipeline(config: Config) -> Pipeline:
    return pipeline_for(config, {path: load(path, machine_model) for path in config.model_files})


def pipeline_for(config: Config, loaded: Mapping[Path, MachineModel]) -> Pipeline:
    tables: list[tuple[str, WatchSettings]] = [(group.machines, group) for group in config.groups]
    tables.append(("*", config))
    models = [loaded[table.model] if table.model else None for _, table in tables]
    time_bases = [model.manifest.time_base for model in reversed(models) if model]
    if len({time_base.wall for time_base in time_bases}) > 1:
        raise UserError(
            "some of the models run on wall time and others on a counter; give each kind its own "
            "gateway"
        )
    wall = (
        time_bases[0].wall
        if time_bases
        else Duration.parse(config.learn or config.horizon or "1d").wall
    )
    group_specs = [
        group_spec_for(machines, table, config, model, wall)
        for (machines, table), model in zip(tables, models, strict=True)
    ]
    rest = group_specs[-1]
    interval = min(rest.horizon / _READINGS_IN_HORIZON, rest.learn / _READINGS_IN_LEARNING)
    time_base = (
        time_bases[0]
        if time_bases
        else TimeBase(wall, rest.horizon, interval if wall else max(interval, 1))
    )
    listener = f"@{config.name}" if config.alerts.silent else None
    units, most = config.history.units, config.limits.machines
    spec = PipelineSpec(
        tuple(group_specs), time_base, config.alerts, config.sensors, units, most, listener
    )
    return build_pipeline(spec, models)


def build_pipeline(
    spec: PipelineSpec, models: Sequence[MachineModel | None] | None = None
) -> Pipeline:
    models = models or [machine_model(plan.model) if plan.model else None for plan in spec.groups]
    groups = [_group(spec, plan, model) for plan, model in zip(spec.groups, models, strict=True)]
    return Pipeline(spec, models, groups)


def _group(spec: PipelineSpec, plan: GroupSpec, model: MachineModel | None) -> Group:
    learn = Duration(plan.learn, spec.time_base.wall)
    units = (model.manifest.units if model else {}) | spec.units
    detectors: list[Detector] = []
    if spec.sensors.enabled:
        expected = model.manifest.features.signals if isinstance(model, Model) else ()
        detectors.append(SensorDetector(spec.sensors, learn, expected, units))
    if isinstance(model, Model):
        detectors.append(
            FailureRiskDetector(model, spec.alerts.rule(model.manifest.rule, learn.wall))
        )
    if spec.alerts.anomaly:
        trained = model if isinstance(model, NormalModel) else None
        detectors.append(AnomalyDetector(learn, plan.context, units, not plan.running, trained))
    if spec.alerts.limits:
        detectors.append(LimitDetector(spec.alerts.limits, learn.wall, units))
    duty = RunRule(RunCondition.parse(plan.running), plan.startup) if plan.running else RunRule()
    return Group(detectors, plan.horizon, plan.machines, duty)
