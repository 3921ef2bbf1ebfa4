"""The local pools, and what only a pool of processes can survive."""

import os
import signal
import time
from types import SimpleNamespace

import pytest
from helpers import is_running, wait_for
from pool_contract import PoolContract, add, build

from ast_sampling.workers.in_process import InProcessPool
from ast_sampling.workers.processes import ProcessPool


class TestInProcessPool(PoolContract):
    @pytest.fixture
    def make_pool(self):
        return InProcessPool


class TestProcessPool(PoolContract):
    @pytest.fixture
    def make_pool(self):
        return lambda build: ProcessPool(build, 2)


@pytest.mark.slow
def test_a_close_that_hangs_is_cut_short():
    with ProcessPool(lambda *_: SimpleNamespace(close=lambda: time.sleep(600)), 1) as pool:
        (pid,) = pool.run_on_each(lambda _: os.getpid())
    assert not is_running(pid)


@pytest.mark.slow
def test_a_worker_that_is_stopped_inside_a_finaliser_prints_nothing(tmp_path, capfd):
    class Slow:
        def __del__(self):
            (tmp_path / "inside").touch()
            time.sleep(600)

    with ProcessPool(build, 1) as pool:
        pool.submit(0, lambda _: bool(Slow()))
        wait_for((tmp_path / "inside").exists)
    assert not capfd.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("victim", [os.getpid, os.getppid], ids=["worker", "keeper"])
def test_a_process_killed_from_outside_is_replaced(victim):
    with ProcessPool(build, 1) as pool:
        worker, pid = pool.run_on_each(lambda _: (os.getpid(), victim()))[0]
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda: not is_running(worker))
        pool.wait(30)
        assert pool.run_on_each(add, 1) == [1]
