"""The pool on a real Ray cluster, which runs on loopback alone."""

import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest
from helpers import COMMAND, ROOT, cli, cli_json, findings, is_running, run, wait_for, write
from pool_contract import PoolContract, add, build
from toys import FaultyWalk, Walk, walk

from ast_sampling import InputError, open_run, search
from ast_sampling.workers.keeper import Limits
from ast_sampling.workers.ray_pool import RayPool

START = """
import sys, ray
context = ray.init(include_dashboard=False, resources={"TPU": 0}, num_cpus=2)
print(context.address_info["address"], flush=True)
sys.stdin.read()
ray.shutdown()
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Without all of these settings, Ray probes cloud metadata addresses and reports usage."""
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_USAGE_STATS_REPORT_URL", "http://127.0.0.1:9")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", START], cwd=home, **pipes) as head:
            address = head.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield address
            if ray := sys.modules.get("ray"):
                ray.shutdown()


@pytest.fixture
def make_pool(cluster):
    return lambda build: RayPool(build, 2, cluster, Limits(0, None, 120, []))


def actor_pid(_):
    return psutil.Process().parent().ppid()


class TestRayPool(PoolContract):
    pass


def test_a_lost_actor_is_replaced_and_takes_its_worker_along(make_pool):
    with make_pool(build) as pool:
        worker, actor = pool.run_on_each(lambda _: (os.getpid(), actor_pid(_)))[1]
        os.kill(actor, signal.SIGKILL)
        pool.submit(1, add, 5)
        assert wait_for(lambda: pool.wait(1))[1].kind == "crash"
        assert pool.run_on_each(lambda state: (state.index, state.total)) == [(0, 0), (1, 0)]
    wait_for(lambda: not is_running(worker))


def test_results_crashes_and_time_outs_equal_the_process_pools(cluster):
    problem = walk(FaultyWalk(["segfault", "spin", "raise"], share=0.01))
    options = {"solver": "random", "episodes": 150, "workers": 2, "timeout": 2}
    local, remote = search(problem, **options), search(problem, cluster=cluster, **options)
    assert findings(remote) == findings(local)
    kinds = {error.kind for error in remote.saved_errors.values()}
    assert kinds == {"crash", "timeout", "exception"}


CASE = """
import os, time
from pathlib import Path
import psutil
from ast_sampling import ASTSimulator, Gaussian, Problem

class Walk(ASTSimulator):
    def __init__(self, limit_file):
        import physics.motion  # a package, and only now
        self.move, self.limit = physics.motion.move, float(Path(limit_file).read_text())
        self.is_on_a_node = "ray::" in " ".join(psutil.Process().parent().parent().cmdline())
        for file in (__file__, physics.motion.__file__, limit_file):
            assert file.startswith(%(folder)r) != self.is_on_a_node, file

    def simulate(self, actions, s_0):
        if self.is_on_a_node:
            Path(%(folder)r, f"{os.getpid()}.worker").touch()
            time.sleep(0.01)
        x = abs(self.move(actions))
        return (int((x >= self.limit).argmax()) if x.max() >= self.limit else -1), x
"""


def test_the_users_files_travel_and_a_run_survives_a_lost_actor_and_a_kill(cluster, tmp_path):
    write(tmp_path / "case.py", CASE % {"folder": str(tmp_path)})
    write(tmp_path / "physics/motion.py", "def move(actions): return actions[:, 0].cumsum()")
    write(tmp_path / "limit.txt", "9")
    write(
        tmp_path / "case.toml",
        """
        horizon = 30
        files = ["physics"]
        simulator = { use = "case.py:Walk", limit_file = { path = "limit.txt" } }
        disturbance = { type = "gaussian", std = 1 }
        """,
    )
    arguments = ["run", "case.toml", "--solver", "cem", "--episodes", "1500", "--workers", "2"]
    cli(*arguments, "--out", "local", cwd=tmp_path)
    command = [*COMMAND, *arguments, "--cluster", cluster, "--out", "ray"]

    def workers():
        return {int(note.stem) for note in tmp_path.glob("*.worker")}

    with subprocess.Popen(command, cwd=tmp_path) as driver:
        os.kill(psutil.Process(min(wait_for(workers))).parent().ppid(), signal.SIGKILL)
        wait_for(lambda: open_run(tmp_path / "ray").episodes > 200)
        driver.kill()
    wait_for(lambda: not any(map(is_running, workers())))
    earlier = workers()
    assert open_run(tmp_path / "ray").status == "unfinished"
    with subprocess.Popen([*COMMAND, "resume", "ray"], cwd=tmp_path) as driver:
        wait_for(lambda: workers() - earlier)
        driver.terminate()
    assert driver.returncode == 130
    assert cli_json("resume", "ray", cwd=tmp_path)["errors"] == 0
    assert findings(open_run(tmp_path / "ray")) == findings(open_run(tmp_path / "local"))


def test_more_workers_than_the_cluster_has_room_for(cluster):
    with pytest.raises(InputError, match=r"room for only [012] of 3 workers"):
        search(walk(), workers=3, cluster=cluster, startup_timeout=5)


def test_a_wrong_address_is_refused_at_once(cluster, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        for given, cause in ((address, "no Ray cluster answers"), ("head", "must be HOST:PORT")):
            assert cause in cli("run", "walk1d", "--cluster", given, cwd=tmp_path, status=2).stderr


@pytest.mark.exhaustive
def test_the_example(cluster, tmp_path):
    done = run([sys.executable, ROOT / "examples/on_a_cluster.py", cluster], tmp_path)
    assert "Found a verified failure of" in done.stdout


def test_a_tests_patch_reaches_the_cluster(cluster, monkeypatch):
    simulate = Walk.simulate
    monkeypatch.setattr(Walk, "simulate", lambda self, a, s_0: simulate(self, 2.5 * a, s_0))
    best = search(walk(horizon=10), episodes=100, cluster=cluster).best
    assert best.surprise == pytest.approx(4**2 / (2 * 10), rel=0.01)
