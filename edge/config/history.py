"""`[history]`: how files of readings and events are understood."""

from edge.config.section import Section
from edge.model.manifest import Columns


class HistoryConfig(Section, frozen=True):
    machine: str | None = None
    time: str | None = None
    context: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    units: dict[str, str] = {}

    @property
    def columns(self) -> Columns:
        return Columns(self.machine, self.time, self.context, self.ignore)
