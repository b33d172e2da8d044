"""The time of a keyframe: a message that gives every value as it stands now, though each may keep
the stamp of its last change."""

import numpy as np

from edge.core.arrays import Floats, Ints
from edge.core.time_base import SKEW_S
from edge.decode.dictionary_column import Column

_MAX_WRITERS = 200_000  # in the table, which is emptied when full


class KeyframeTimes:
    """A keyframe is as of its newest stamp, so that one which comes twice counts once. If nothing
    in it is new, it is as of its sending, less the lag of the stamps behind the sender's clock."""

    def __init__(self) -> None:
        # By writer: its newest stamp, when that was first sent, and the lag.
        self._newest: dict[object, tuple[float, float, float]] = {}

    def of(self, frame: Ints, writer: Column, stamp: Floats, sent: Floats) -> Floats:
        """Each value's frame's time. A frame's values are adjacent; `sent` may be NaN."""
        starts = np.flatnonzero(np.diff(frame, prepend=-1))
        # One stamp from the future must not take its whole frame there.
        newest = np.fmax.reduceat(np.where(stamp > sent + SKEW_S, np.nan, stamp), starts)
        newest = np.where(np.isnan(newest), np.fmax.reduceat(stamp, starts), newest)
        if len(self._newest) >= _MAX_WRITERS:
            self._newest.clear()
        times = map(
            self._time,
            writer.take(starts).tolist(),
            newest.tolist(),
            sent[starts].tolist(),
            strict=True,
        )
        return np.repeat(np.fromiter(times, float), np.diff(starts, append=len(frame)))

    def _time(self, writer: object, stamp: float, sent: float) -> float:
        known = self._newest.get(writer)
        if known is None or stamp > known[0]:
            # The first stamp that we hear may be of any age, and so shows no lag.
            self._newest[writer] = stamp, sent, sent - stamp if known and sent > stamp else 0.0
            return stamp
        newest, first_sent, lag = known
        later = sent > first_sent or (sent == first_sent and stamp < newest)
        return max(stamp, sent - lag) if later else stamp
