"""Keeps every module path of an earlier release importable."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# A former module, and where it is now. One that was split has several places.
_TABLE = {
    "ast_sampling": """
        analysis.kinship              analysis.same_mode
        analysis.shapes               analysis.probe_shapes
        analysis.trials               analysis.grids
        core.extras                   core.plugins
        core.record                   core.reader
        core.requirements.episodes    core.requirements.monitor
        core.requirements.monitoring  core.requirements.monitor
        core.requirements.steps       core.requirements.monitor
        core.user_files               inventory.origins
        interop.arena                 interop.environment
        policies.filters              policies.gaussian
        report.record                 report.provenance
        runs.api                      commands.search commands.resume commands.check
        runs.assertion                commands.search
        runs.campaigns                campaigns
        runs.campaigns.driver         campaigns.driver
        runs.campaigns.jobs           campaigns.jobs
        runs.campaigns.plan           campaigns.plan
        runs.campaigns.preload        campaigns.preload
        runs.campaigns.result         campaigns.result
        runs.campaigns.runner         campaigns.runner
        runs.campaigns.schedule       campaigns.schedule
        runs.campaigns.table          problems.csv_files
        runs.campaigns.variants       campaigns.variants
        runs.catalogue                commands.catalogue
        runs.causes                   results.causes
        runs.compare                  commands.compare
        runs.describe                 problems.describe
        runs.encoding                 results.store
        runs.estimate                 commands.estimate
        runs.explain                  commands.explain
        runs.explanation              results.explanation
        runs.findings                 results.findings
        runs.loading                  problems.loading
        runs.mode_search              commands.estimate
        runs.notebook                 results.notebook
        runs.opening                  runs.loop results.folders
        runs.problem_file             problems.problem_file
        runs.references               problems.references
        runs.replay                   commands.replay
        runs.result                   results.result results.run_data
        runs.saved_policies           commands.saved_policies
        runs.signals                  runs.interrupts
        runs.sources                  problems.sources
        runs.store                    results.store results.folders
        runs.summary                  results.summary
        runs.transfer                 runs.hints
        runs.verdict                  results.verdict
        sampling.batch                engine.driver.batch
        sampling.branching            engine.worker.replayer
        sampling.closed_loop          engine.worker.closed_loop
        sampling.dispatcher           engine.driver.dispatcher
        sampling.effort               engine.jobs
        sampling.evaluator            engine.driver.evaluator
        sampling.guidance             engine.driver.guidance
        sampling.health               engine.driver.health
        sampling.jobs                 engine.jobs
        sampling.noise                engine.noise
        sampling.pool_settings        engine.driver.pool_settings
        sampling.routes               engine.worker.replayer core.routes
        sampling.scoring              engine.worker.scoring
        sampling.selection            engine.selection
        sampling.simulated            core.simulated
        sampling.stepper              engine.driver.stepper
        sampling.tally                engine.driver.tally
        sampling.watch                engine.blame
        sampling.worker               engine.worker.state
        solvers.auto.coordinates      core.coordinates
        solvers.auto.lab              solvers.auto.turns
        solvers.auto.lanes            solvers.auto.turns
        solvers.auto.pace             solvers.auto.turns
        workers.luggage               workers.file_bundle
    """,
    "ast_simulators": """
        crosswalk_kernel              crosswalk.kernel
        crosswalk_problems            crosswalk.problems
        fmu_description               fmu.description
        fmu_instance                  fmu.instance
        program_child                 program.child
        program_protocol              program.protocol
    """,
}
_MOVED = {
    f"{package}.{old}": [f"{package}.{each}" for each in new]
    for package, rows in _TABLE.items()
    for old, *new in map(str.split, rows.strip().splitlines())
}


class MovedModules:
    """Finds and loads them, as an entry of `sys.meta_path`."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        places = [importlib.import_module(name) for name in _MOVED[module.__name__]]
        if len(places) == 1:  # the module itself, so that to patch one is to patch the other
            sys.modules[module.__name__] = places[0]
            return
        for place in places:
            vars(module).update({k: v for k, v in vars(place).items() if not k.startswith("__")})
