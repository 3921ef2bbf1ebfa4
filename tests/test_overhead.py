"""What keeps the workers busy, checked by order and by counts. Times belong in benchmarks/."""

import itertools

import pytest
from toys import Walk, walk

from ast_sampling import Solver, search
from ast_sampling.engine.driver.batch import Batch
from ast_sampling.engine.driver.dispatcher import Dispatcher
from ast_sampling.engine.jobs import BatchSettings, Draw
from ast_sampling.engine.worker.state import Setup
from ast_sampling.results.store import Store
from ast_sampling.runs import recorder, searching
from ast_sampling.workers.in_process import InProcessPool


class Careless(Solver):
    """Writes over its results, and changes its state in place before each batch."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.state = {"batches": [0]}

    def iterate(self, evaluate, rng):
        self.state["batches"][0] += 1
        evaluate(3 * rng.standard_normal((5, self.space.size))).surprises[:] = -1

    def get_state(self):
        return self.state


@pytest.fixture
def careless(monkeypatch):
    monkeypatch.setattr(searching, "load_plugin", lambda kind, name: Careless)


def test_a_solver_that_writes_over_its_results_changes_nothing_that_is_stored(careless):
    history = search(walk(), "careless", episodes=40, workers=0).history
    assert len(history) == 40
    assert (history.surprises >= 0).all()


def test_a_checkpoint_is_written_once_the_worker_is_busy_and_as_it_was(careless, monkeypatch):
    busy, written = [], []
    submit, wait, write = InProcessPool.submit, InProcessPool.wait, Store.write

    def note(store, changes):
        if busy and (checkpoint := changes["run"].get("checkpoint")):
            written.append((checkpoint["iteration"], checkpoint["solver"]["batches"][0]))
        write(store, changes)

    monkeypatch.setattr(recorder, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(InProcessPool, "submit", lambda *given: busy.append(submit(*given)))
    monkeypatch.setattr(InProcessPool, "wait", lambda *given: busy.clear() or wait(*given))
    monkeypatch.setattr(Store, "write", note)
    search(walk(), "careless", episodes=40, workers=0)
    assert written[:3] == [(1, 1), (2, 2), (3, 3)]


@pytest.mark.slow
@pytest.mark.parametrize(("seconds", "first_piece"), [([0.01], 6), ([0.004, 0.016], 3)])
def test_only_episodes_of_steady_length_are_split_evenly(seconds, first_piece):
    paces = itertools.cycle(seconds)

    class Paced(Dispatcher):
        def _note_pace(self, _, episodes):
            super()._note_pace(next(paces), episodes)

    def sizes():
        batch = Batch(Draw(range(12), {}, 0, 0), BatchSettings(), 30)
        list(dispatcher.run(batch))
        return [len(piece.span) for piece in batch.in_order()]

    with Paced(Setup(walk(Walk())), workers=2) as dispatcher:
        *_, last = (sizes() for _ in range(20))
    assert (last[0], sum(last)) == (first_piece, 12)
