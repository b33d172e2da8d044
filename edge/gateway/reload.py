"""Notices a new model file, and checks it before it goes anywhere near the engine."""

import logging
import time
from pathlib import Path

from edge.config.config import Config
from edge.errors import UserError
from edge.gateway.vitals import Vitals
from edge.model.runtime import Model, load_model
from edge.store.durable import DurableEngine
from edge.store.setup import Setup

_LOOK_EVERY_S = 1.0
_SHARE_OF_TIME = 0.25

log = logging.getLogger("forewarn")


def setup_for(model: Model, config: Config) -> Setup:
    return Setup(model.content, config.alerts.rule(model.manifest), config.limits.machines)


def adopt(model: Model, config: Config, durable: DurableEngine) -> None:
    if model.manifest.pace.wall != durable.engine.pace.wall:
        raise UserError(
            "one of the model and the stored state runs on wall time, and the other on a counter; "
            "give this model its own folder with --state"
        )
    durable.change_setup(setup_for(model, config))


class ModelFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._loaded = self._seen = self._signature()
        self._looked_at = self._rest_until = time.monotonic()
        self.requested = False  # set by SIGHUP

    def advance(self, config: Config, durable: DurableEngine, vitals: Vitals) -> bool:
        """Does a little towards serving what is in the file. True when a new model takes over."""
        self._check(config, durable, vitals)
        began = time.monotonic()
        if not durable.swapping or began < self._rest_until:
            return False
        durable.advance_swap()
        # Scoring keeps most of the time, or a broker with a small window would back up.
        self._rest_until = began + (time.monotonic() - began) / _SHARE_OF_TIME
        if not durable.swapping:
            vitals.reloads["swapped"] += 1
            log.info("model %s is now serving", durable.model.id)
        return not durable.swapping

    def _check(self, config: Config, durable: DurableEngine, vitals: Vitals) -> None:
        if not (self.requested or self._has_settled_anew()):
            return
        self.requested, self._loaded = False, self._signature()
        try:
            model = load_model(self._path)
            adopt(model, config, durable)
        except UserError as error:
            vitals.reloads["refused"] += 1
            log.error("model %s goes on serving: %s", durable.model.id, error)
            return
        what = "rebuilding features for it" if durable.swapping else "it is serving already"
        log.info("read model %s; %s", model.id, what)

    def _has_settled_anew(self) -> bool:
        """Changed, and the same at two looks running: a copy still under way is left to finish."""
        if time.monotonic() - self._looked_at < _LOOK_EVERY_S:
            return False
        self._looked_at, before, self._seen = time.monotonic(), self._seen, self._signature()
        return self._loaded != self._seen == before

    def _signature(self) -> tuple[int, ...]:
        try:
            stat = self._path.stat()
        except OSError:
            return ()
        return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
