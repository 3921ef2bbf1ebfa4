"""Plain Monte Carlo: count the failures. Its interval is exact, and assumes nothing."""

from dataclasses import dataclass, replace

from ..draws import Counts
from .answer import Answer
from .trials import Estimator, Evidence, Trials

_FEW_FAILURES = 10


def answer_of(counts: Counts) -> Answer:
    low, high = counts.bounds(counts.failures)[0], counts.bounds(counts.failures + counts.errors)[1]
    share = counts.failures / max(counts.episodes, 1)
    return Answer("monte-carlo", share, low, high, is_exact=True, plain_high=high)


@dataclass
class MonteCarlo(Estimator):
    """`method` is what its answer is called, and `warnings` say why it stands in for another."""

    method: str = "monte-carlo"
    warnings: tuple[str, ...] = ()

    def sample(self, trials: Trials) -> None:
        trials.run_nominal(trials.batch_size(trials.evidence.draws.counts.episodes))

    def answer(self, evidence: Evidence) -> Answer:
        counts = evidence.draws.counts
        failures, episodes = counts.failures, counts.episodes
        answer = replace(answer_of(counts), method=self.method, warnings=self.warnings)
        answer = answer.noting(sampled_episodes=episodes, sampled_failures=failures)
        answer = answer.resting_on(evidence.drawn)
        if not failures:
            return answer.warned(
                f"No episode failed out of {episodes:,}. That bounds the probability, and does not "
                "show that it is 0."
            )
        if failures < _FEW_FAILURES:
            return answer.warned(
                f"Only {failures} of {episodes:,} episodes failed, so the estimate is rough."
            )
        return answer
