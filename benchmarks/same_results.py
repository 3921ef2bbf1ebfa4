"""Whether this checkout gives another commit's results, to the bit: python same_results.py COMMIT

For a change that should alter none. It needs the extras that the built-in problems do.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
CROSSWALKS = ("crosswalk-easy", "crosswalk-medium", "crosswalk-hard")
SOLVERS = ("auto", "random", "cem", "cma-es", "ga", "mcts", "go-explore")
EXAMPLES = ("cruise_control/problem.toml", "cart_pole.toml", "own_simulator.py:problem")


def results(examples: Path) -> Iterator[tuple[str, Any]]:
    import ast_sampling as ast

    def found(problem: str, solver: str, **options: Any) -> Any:
        result = ast.search(problem, solver, seed=7, **options)
        kept = [each.to_dict() | {"trace": repr(each.trace)} for each in result.best_failures]
        return result.to_dict() | {"folder": None, "kept": kept}

    for problem in ("walk1d", *CROSSWALKS):
        for solver in SOLVERS:
            yield f"run {problem} {solver}", found(problem, solver, budget=30_000, workers=0)
        yield f"run {problem}", found(problem, "auto", budget=60_000, out=problem)
        yield f"run {problem} --from", found(problem, "auto", budget=9000, start_from=problem)
        yield f"explain {problem}", ast.explain(problem, seed=7, budget=40_000).to_dict()
        for method in ("auto", "monte-carlo", "subset", "importance"):
            estimate = ast.estimate(problem, method=method, episodes=2000, seed=7, workers=0)
            yield f"estimate {problem} {method}", estimate.to_dict()
    for sampler in ("batch", "step", "hierarchical"):
        options = {"sampler": sampler, "hidden_size": 8}
        yield f"run ppo {sampler}", found("walk1d", "ppo", budget=6000, solver_options=options)
    others = ["sumo-crossing", "highway-cut-in", *(f"{examples}/{each}" for each in EXAMPLES)]
    for number, problem in enumerate(others):
        name, episodes = Path(problem).name, 25 if problem == "highway-cut-in" else 150
        yield f"run {name}", found(problem, "auto", episodes=episodes, out=f"other-{number}")
        yield f"explain {name}", ast.explain(f"other-{number}", budget=600).to_dict()


def differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    """New keys are no difference."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            yield from differences(old[key], new.get(key), f"{path}/{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for pair in zip(old, new, strict=True):
            yield from differences(*pair, path)
    elif old != new:
        yield f"{path} was {old!r:.80} and is now {new!r:.80}"


def main(commit: str) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        source, site = Path(scratch, "source"), Path(scratch, "site")
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(source, filter="data")
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
        subprocess.run([*pip, site, source], check=True)
        examples = source / "examples"
        fmu = [sys.executable, "-m", "pythonfmu", "build", "--handle-state", "-f"]
        subprocess.run([*fmu, "cruise_control.py"], cwd=examples / "cruise_control", check=True)
        folders = [Path(scratch, side) for side in ("old", "new")]
        sides = []
        for folder, path in zip(folders, (site, ROOT), strict=True):
            folder.mkdir()
            command = [sys.executable, Path(__file__).resolve(), "--record", examples]
            environment = os.environ | {"PYTHONPATH": str(path)}
            sides.append(subprocess.Popen(command, cwd=folder, env=environment))
        if any([side.wait() for side in sides]):  # noqa: C419, as both must end
            return 2
        old, new = (json.loads((folder / "results.json").read_text()) for folder in folders)
    changed = {name: next(differences(old[name], new[name]), None) for name in old}
    for name in filter(changed.get, changed):
        print(f"{name}: {changed[name]}")
    print(f"{list(changed.values()).count(None)} of {len(changed)} results are the same")
    return int(any(changed.values()))


if __name__ == "__main__":
    if sys.argv[1] == "--record":
        Path("results.json").write_text(json.dumps(dict(results(Path(sys.argv[2])))))
    else:
        sys.exit(main(sys.argv[1]))
