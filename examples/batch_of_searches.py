"""Script a batch of searches: how does the likeliest collision depend on the car's speed?"""

from ast_sampling import load_problem, search

crosswalk = load_problem("crosswalk-medium")

if __name__ == "__main__":
    print("speed,seed,surprise,first_failure_step,verified")
    for speed in (9.0, 11.17):
        problem = crosswalk.replace(initial_state=[0, -6, 1, speed, -35])
        for seed in range(2):
            result = search(problem, budget=50_000, seed=seed, workers=0, out_under="runs")
            best = result.best
            print(f"{speed},{seed},{best.surprise:.1f},{result.first_failure_step},{best.verified}")
