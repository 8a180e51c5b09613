"""Finding the highest load that still passes."""

from tools.lab.dielb import Json


class Bisection:
    """Ask for `load`, try it, and `record` the outcome, until `done`.

    It halves the range `steps` times. If every trial passed, or none, the range was a bad guess:
    the search moves on to the neighbouring one, twice at most.
    """

    def __init__(self, low: float, high: float, steps: int) -> None:
        self._low, self._high = low, high
        self._span = high / low
        self._steps = self._steps_left = steps
        self.trials: list[Json] = []

    @property
    def load(self) -> float:
        return float((self._low * self._high) ** 0.5)

    @property
    def done(self) -> bool:
        return self._steps_left == 0

    @property
    def best(self) -> Json | None:
        """The report of the highest load that passed."""
        passed = [trial for trial in self.trials if trial["passed"]]
        return passed[-1] if passed else None

    def record(self, passed: bool, report: Json) -> None:
        self.trials.append({"load": self.load, "passed": passed, **report})
        if passed:
            self._low = self.load
        else:
            self._high = self.load
        self._steps_left -= 1
        one_sided = all(trial["passed"] == passed for trial in self.trials)
        if self.done and one_sided and self._steps > 1 and len(self.trials) < 3 * self._steps:
            self._steps_left = self._steps
            if passed:
                self._high = self._low * self._span
            else:
                self._low = self._high / self._span
