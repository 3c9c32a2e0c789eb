"""`calibrate(method=NES())` on Pythia, with an integer and a switch: configs/pythia_discrete.yaml, per seed.

python benchmarks/nes_pythia.py [--seeds 5] [--first-seed 1000]
"""

import argparse
from pathlib import Path

import yaml
from harness import print_table, run_seeds

import advopt
from advopt.problems.z_decays import ZDecays
from advopt.result import format_value

CONFIG = yaml.safe_load((Path(__file__).parents[1] / "configs" / "pythia_discrete.yaml").read_text())


def run(seed):
    simulator, space, observed = ZDecays(), CONFIG["space"], CONFIG["observed"]
    data = advopt.pseudo_data(simulator, space, observed["truth"], observed["events"], seed=seed)
    result = advopt.calibrate(simulator, data, space, budget=CONFIG["budget"], seed=seed, method=advopt.NES())
    searched = [step.params for step in result.history if "lowest divergence" in step.metrics][-1]
    return {
        "search": searched,
        "params": result.params,
        "errors": result.errors,
        "flags": result.flags,
        "valid": result.valid,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    records = run_seeds("nes-pythia", range(options.first_seed, options.first_seed + options.seeds), run)
    rows = [
        [
            record["seed"],
            ", ".join(f"{v:.4f}" if isinstance(v, float) else str(v) for v in record["search"].values()),
            ", ".join(format_value(v, record["errors"][name]) for name, v in record["params"].items()),
            record["valid"],
            record["cpu"],
        ]
        for record in records
    ]
    print(f"truth: {CONFIG['observed']['truth']}")
    print_table(["seed", "NES alone", "result", "valid", "CPU s"], rows)


if __name__ == "__main__":
    main()
