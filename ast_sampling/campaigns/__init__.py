"""Many searches on shared workers: problems, variants, solvers and seeds."""
