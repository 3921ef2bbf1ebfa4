"""Starts each episode of an FMU as if it were the first, by the cheapest way that proves true.

The standard promises that of a reset, but many FMUs keep something through it, and some only
after an unusual episode. So whenever an episode goes beyond all that a way of restarting has been
proven on, in any value that it set or read, episodes are run again that way and compared.
"""

import contextlib
import enum
import math
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ast_sampling import SimulatorError

from ..adapter import Floats
from .description import Description
from .instance import Instance, State, Unpacked
from .run import Reading, Run, Start, Wiring

_SLOW = 10  # an episode that takes as long as this many loads is followed by one, not by a proof


class Restart(enum.IntEnum):
    """The ways to start anew. Each is dearer than the one before, and leaves less behind."""

    RESET = 0
    RELOAD = 1
    COPY = 2  # of the files, and so of a library whose globals stay in memory


class Snapshot(NamedTuple):
    """The FMU's state after the first `actions` of `run`, which may have gone on since."""

    state: State | None
    run: Run
    actions: int


class Proven:
    """The range of the episodes after which one way of restarting has been seen to work."""

    def __init__(self) -> None:
        self._reach: dict[int, Floats] = {}  # by size, which differs after an early error
        self._uses = 0

    def covers(self, run: Run) -> bool:
        """Never at the 1st, 2nd, 4th, 8th... use, for the sake of faults that no range shows."""
        self._uses += 1
        extremes = run.extremes()
        reach = self._reach.get(len(extremes))
        return self._uses.bit_count() > 1 and reach is not None and not (extremes > reach).any()

    def add(self, run: Run) -> None:
        extremes = run.extremes()
        reach = self._reach.get(len(extremes), -math.inf)
        self._reach[len(extremes)] = np.fmax(reach, extremes)


class Session:
    """One process's use of an FMU, from its first load until `close`."""

    _unpacked: Unpacked
    _instance: Instance

    def __init__(self, model: Description, wiring: Wiring, restart: Restart) -> None:
        self._model, self._wiring, self._restart = model, wiring, restart
        self._proven = {Restart.RESET: Proven(), Restart.RELOAD: Proven()}
        self._proven_restores: Proven | None = Proven()  # None once one has gone wrong
        self._way = Restart.COPY  # how the instance was last renewed
        self._is_pristine = True  # nothing of an earlier episode can be left in it
        self._run: Run | None = None
        self._witness: Run | None = None  # the longest episode that is known to be right
        self._is_repeatable = True
        self._stays_in_memory = False
        began = time.perf_counter()
        self._load_copy()
        self._load_seconds = time.perf_counter() - began

    @property
    def run(self) -> Run:
        if self._run is None:
            raise SimulatorError("the FMU is not running; call reset first")
        return self._run

    def begin(self, start: Start) -> Reading:
        last, self._run = self._run, Run(start)
        if last is not None:
            self._renew_and_prove(last)
        self._wiring.initialise(self._instance, self._run)
        # This much of a proof is free, so it is taken every time.
        if last is not None and not self._is_pristine and self._starts_wrongly(self._run):
            self._restart, self._run = Restart(self._way + 1), Run(start)  # as after an error
            return self.begin(start)
        return self._run.readings[-1]

    def act(self, inputs: Sequence[Any]) -> Reading:
        self._wiring.act(self._instance, self.run, inputs)
        return self.run.readings[-1]

    def save(self) -> Snapshot:
        state = None if self._proven_restores is None else self._instance.save()
        return Snapshot(state, self.run, len(self.run.inputs))

    def restore(self, snapshot: Snapshot) -> Reading:
        """Go back by the FMU's own state where that proves true, and else from the start."""
        run = snapshot.run.prefix(snapshot.actions)
        if self._try_restore(snapshot):
            self._run = run
        else:
            self.begin(run.start)
            for inputs in run.inputs:
                self.act(inputs)
        return self.run.readings[-1]

    def close(self) -> None:
        try:
            self._instance.close()
        finally:
            self._unpacked.remove()

    def _try_restore(self, snapshot: Snapshot) -> bool:
        (state, run, actions), proven, last = snapshot, self._proven_restores, self._run
        instance = self._instance
        if not (proven and state and last and instance.owns(state)) or last.has_stopped:
            return False
        if proven.covers(last):
            works = instance.try_restore(state)
        elif len(run.inputs) == actions or run.has_stopped:  # no sequel that is safe to compare
            return False
        elif works := (
            instance.try_restore(state)
            and self._wiring.replay(instance, run, actions).matches(run)
            and instance.try_restore(state)
        ):
            proven.add(last)
        if not works:
            self._proven_restores, self._run = None, Run(run.start)  # as after an error
        return works

    def _starts_wrongly(self, run: Run) -> bool:
        known = self._witness
        if known is None or known.start != run.start or not self._is_repeatable:
            return False
        return not run.matches(known.prefix(0))

    def _renew_and_prove(self, last: Run) -> None:
        is_slow = last.seconds > _SLOW * self._load_seconds
        self._renew(last, reloads=is_slow and not self._stays_in_memory)
        way = self._way
        if self._is_pristine or not self._is_repeatable or self._proven[way].covers(last):
            return
        # What an episode leaves behind may change only itself, or only another.
        known = [last] if self._witness is None else [last, self._witness]
        if self._all_repeat(known):
            self._proven[way].add(last)
            self._witness = max(reversed(known), key=lambda run: len(run.inputs))
            return
        for dearer in list(Restart)[way + 1 :]:
            self._restart = dearer
            self._renew(last)
            if self._all_repeat(known):
                return
        # Even a new copy differs. Either the record is wrong, or the FMU never repeats itself,
        # which no restart mends and the search's own check reports.
        self._is_repeatable = self._replay(last).matches(self._replay(last))
        self._restart = Restart.RELOAD
        if self._is_repeatable:
            raise SimulatorError(
                f"{self._model.file.name} gave other values in an earlier episode than it does "
                "when newly loaded, so more episodes may be wrong. It keeps state between them: "
                'set restart = "reload", or failing that, recycle_after = 1'
            )

    def _all_repeat(self, runs: Sequence[Run]) -> bool:
        return all(self._replay(run).matches(run) for run in runs)

    def _replay(self, run: Run) -> Run:
        """Run it again on the renewed instance, and renew that."""
        again = self._wiring.replay(self._instance, run)
        self._renew(again)
        return again

    def _renew(self, last: Run, reloads: bool = False) -> None:
        """Get an instance that is ready to initialise."""
        # An FMU that keeps its wish to stop could pass a proof, if it stopped in its first step.
        if self._restart is Restart.RESET and not (reloads or last.has_stopped):
            if self._instance.try_reset():
                self._way, self._is_pristine = Restart.RESET, False
                return
            self._restart = Restart.RELOAD
        is_spent = self._model.is_single_use or self._instance.is_lost
        self._instance.close()
        self._stays_in_memory = not self._instance.has_left_memory()
        if self._restart < Restart.COPY and not is_spent:
            # A library may stay in memory and refuse a second instance. A copy of it will not.
            with contextlib.suppress(SimulatorError):
                self._instance = Instance(self._model, self._unpacked.folder)
                self._way, self._is_pristine = Restart.RELOAD, not self._stays_in_memory
                return
        self._unpacked.remove()
        self._load_copy()

    def _load_copy(self) -> None:
        self._unpacked = Unpacked(self._model.file)
        try:
            self._instance = Instance(self._model, self._unpacked.folder)
        except BaseException:
            self._unpacked.remove()
            raise
        self._way, self._is_pristine = Restart.COPY, True
