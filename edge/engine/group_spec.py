"""Fills in a group's settings: from the top of the config, then its model, then the defaults."""

from dataclasses import dataclass

from edge.config.alerts import Alerts
from edge.config.config import Config
from edge.config.groups import WatchSettings
from edge.core.clock import Duration
from edge.core.errors import UserError
from edge.model.inference import MachineModel, Model, NormalModel

_HORIZON_S = 86_400.0
_LEARN_HORIZONS = 14
_STARTUPS_IN_LEARNING = 336  # an hour in two weeks


@dataclass(frozen=True, slots=True)
class GroupSpec:
    """For one group, with every default filled in. Times are in clock units."""

    machines: str
    model: bytes | None
    horizon: float
    learn: float
    context: tuple[str, ...]
    running: str | None
    startup: float
    placeholders: tuple[float, ...]


def group_spec_for(
    machines: str, table: WatchSettings, top: Config, model: MachineModel | None, wall: bool
) -> GroupSpec:
    def amount(key: str) -> float | None:
        given = getattr(top if getattr(table, key) is None else table, key)
        return None if given is None else Duration.parse(given).on_clock(wall, key, given)

    learn, startup = amount("learn"), amount("startup")
    horizon = model.manifest.time_base.horizon if isinstance(model, Model) else amount("horizon")
    context, running = table.context or top.context, table.running or top.running
    if isinstance(model, NormalModel):
        _check_normal(model, context, top.alerts)
        learn, horizon = learn or model.manifest.learn, horizon or model.manifest.time_base.horizon
        context = model.manifest.columns.context
    horizon = horizon or (learn if learn and not wall else _HORIZON_S)
    learn = learn or _LEARN_HORIZONS * horizon
    if model:
        columns = model.manifest.columns
        context, running = context or columns.context, running or columns.running
    return GroupSpec(
        machines,
        model.content if model else None,
        horizon,
        learn,
        context if isinstance(model, NormalModel) else context or top.history.context,
        running,
        learn / _STARTUPS_IN_LEARNING if startup is None else startup,
        model.manifest.columns.missing if model else (),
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
