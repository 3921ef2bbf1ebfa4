"""Whether episodes repeat, for work whose answer rests on all of them: an estimate or a map."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from ..core.arrays import Floats
from ..core.episodes import Episodes
from ..engine.driver.comparing import mismatches
from ..engine.driver.evaluator import Evaluator
from ..engine.driver.ledger import Ledger
from ..engine.driver.tally import Budget
from ..engine.jobs import Fresh
from ..inventory.files import Load
from ..results.run_data import Irregularity
from .recorder import Recorder
from .verification import Verification, inputs_of, path_of

_CHECKS, _REPEATS = 5, 4  # the most episodes to tell whether one repeats, and then why it does not
_MOST_REPEATS = 40
_FEWEST_TO_SPARE = 60  # episodes


def less_the_checks(budget: Budget, horizon: int, keep: int) -> Budget:
    """Less what they usually take with `keep` failures to replay, unless it is too small."""
    checks = _CHECKS + keep
    if budget.whole_episodes(horizon) < max(_FEWEST_TO_SPARE, 4 * checks):
        return budget
    return budget.less(checks, checks * horizon)


class RepeatCheck:
    """Sets the recorder's `irregularity`. Its episodes count as `repeated_episodes`."""

    def __init__(self, evaluate: Evaluator, recorder: Recorder, seed: int) -> None:
        self._evaluate, self._recorder, self._seed = evaluate, recorder, seed
        self._undisturbed: Episodes | None = None

    def run_undisturbed(self) -> None:
        """First in each sitting, while the simulator is fresh, to compare it with later."""
        if not self._evaluate.space.has_mode:
            return
        with self._outside_the_sample(1) as aside:
            self._recorder.run_undisturbed(aside, warns=False)
        self._evaluate.expect_rows(aside.settings.rows)
        self._undisturbed = aside.undisturbed

    def verify(self, trial: Floats | None = None) -> None:
        """After the sample. `trial`, (1, space.size), is a point to run both used and fresh."""
        recorder, seed = self._recorder, self._seed
        unverified, kept = recorder.unverified(), recorder.archive.failures
        with self._outside_the_sample(_CHECKS + _REPEATS + len(unverified)) as aside:
            aside.undisturbed = self._undisturbed
            verification = Verification(aside, recorder, unverified, repeats=1)
            cause = None
            if kept:  # a fault may latch, so that the used simulator no longer fails where it did
                cause, _ = verification.check_midway(
                    path_of(kept[min(kept)]), False, _REPEATS, seed
                )
            if cause in (None, "unknown"):
                # A deep failure may recur whatever has leaked, and its distance is not compared.
                checker = verification if trial is None else Verification(aside, recorder, [], 1)
                checker.check(seed, trial)
            verification.replay()
        if kept and recorder.irregularity and recorder.irregularity.cause == "unknown":
            self._look_for_noise()

    def _look_for_noise(self) -> None:
        """Bare verdicts often agree by chance, so it takes many fresh simulators to show noise."""
        recorder = self._recorder
        if not self._evaluate.dispatcher.can_renew:
            return
        doubted = min(
            recorder.archive.failures.values(), key=lambda each: (each.verified, -each.norm)
        )
        inputs, first = inputs_of([path_of(doubted)], self._evaluate.space), None
        with self._outside_the_sample(_MOST_REPEATS) as aside:
            for number in range(_MOST_REPEATS):
                if (path := aside.repeat_paths(inputs, Fresh("process", number))[0])["error"]:
                    continue
                first = first or path
                # Noise in some other signal, such as a clock, does not explain another verdict.
                if found := [each for each in mismatches(first, path) if each.is_decisive]:
                    recorder.irregularity = Irregularity("noise", found[0].words, is_grave=False)
                    break

    @contextlib.contextmanager
    def _outside_the_sample(self, episodes: int) -> Iterator[Evaluator]:
        """The same workers, for episodes that check the simulator and are no part of the sample."""
        evaluate, recorder = self._evaluate, self._recorder
        first, ledger = evaluate.tally.episodes, _Unrecorded(recorder)
        terms = replace(evaluate.settings, log_root=None)
        yield Evaluator(
            evaluate.dispatcher, Budget(episodes=first + episodes), terms=terms, ledger=ledger
        )
        recorder.repeated_episodes += ledger.tally.episodes - first + ledger.repeated_episodes


class _Unrecorded(Ledger):
    """Numbers its episodes on from the run's, and keeps the run informed that it is alive."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__(replace(recorder.tally))
        self._recorder = recorder

    def note_loads(self, loads: list[Load]) -> None:
        self._recorder.note_loads(loads)

    def tick(self) -> bool:
        self._recorder.tick()
        return True
