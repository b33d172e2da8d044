"""A signal that breaks on many machines at once is one `sensor` alert, under the gateway's name."""

from edge.alerting.lifecycle import Episodes, Finding
from edge.core.alerts import Explanation, Reason
from edge.engine.state import State

_ALONE, _FEW = 5, 3
_CALM_S = 600.0


class Crowd:
    def __init__(self, name: str, state: State, episodes: Episodes) -> None:
        self._name, self._state, self._episodes = name, state, episodes
        self._board, self._waves = episodes.board, state.waves
        self._joined = False
        episodes.folds = self._folds

    def tell(self) -> None:
        """After each step: raises or clears the one alert."""
        board, waves, now = self._board, self._waves, self._state.timeline.now
        joined, self._joined = self._joined, False
        if not (board.folded or board.open):
            return
        is_open = self._state.fleet.number(self._name) in board.open
        if len(board.folded) > _FEW or joined:
            waves.crowded_at = now
        elif now - waves.crowded_at >= _CALM_S:
            self._episodes.unfold()
        if board.folded and (not is_open or (joined and now - waves.told_at >= _CALM_S)):
            waves.told_at = now
            self._episodes.proclaim(self._state.stand_in(self._name), self._finding())
        elif is_open and not board.folded:
            ours = self._state.fleet.number(self._name)
            self._episodes.withdraw(ours, "any machine still affected has an alert of its own")

    def _folds(self, machine: int, reasons: list[Reason]) -> bool:
        """Whether enough alerts of late, and still open, name one of these signals."""
        waves, now, folds = self._waves, self._state.timeline.now, False
        for signal in (reason.signal for reason in reasons):
            last, alone = waves.by_signal.get(signal, (now, []))
            alone = [m for m in alone if m in self._board.open and now - last < _CALM_S]
            folds |= len(alone) >= _ALONE
            waves.by_signal[signal] = now, [*alone, machine][:_ALONE]
        self._joined |= folds
        return folds

    def _finding(self) -> Finding:
        signals = sorted({r.signal for alert in self._board.folded.values() for r in alert.reasons})
        rest = f" and {len(signals) - _FEW:,} more" if len(signals) > _FEW else ""
        text = (
            f"many machines have lost the same sensors: {', '.join(signals[:_FEW])}{rest}. "
            "Check what they share, such as a PLC."
        )
        reasons = [Reason(name, None, None, None, 1 / len(signals)) for name in signals[:_FEW]]
        return Finding(Explanation(text, reasons))
