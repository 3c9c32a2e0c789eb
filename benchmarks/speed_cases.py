"""What speed.py times. A case takes a scale, 1 or 10, prepares its input, and returns the call to measure.

Cases run in a scratch directory that they share.
"""

import json
from contextlib import closing
from functools import partial
from pathlib import Path

import lightning
import numpy as np
import pandas as pd
import readers
from peers import SBI, neural_likelihood
from problems import Problem
from speed_problems import NEARBY, SPACE, TRUTH, decays, ten_features, valley

import advopt
from advopt.cli import main
from advopt.divergence.family import halves
from advopt.divergence.neural.data import TwoSamples
from advopt.simulation.store import Request, Store

BUDGET, OBSERVED = 16_384, 65_536  # the usual sizes, as in the accuracy benchmarks
PAIR = 8192  # events in each sample of a divergence or a fit
EPOCHS = 5
ROWS = 200_000
BLOCKS = 1000


def draw(params, n, simulator=decays):
    return simulator(params, n, np.random.default_rng([n, params is TRUTH]))


def saved(params, n):
    """The name of a CSV file of such events."""
    path = Path(f"{params['lifetime']}-{n}.csv")
    if not path.exists():
        pd.DataFrame(draw(params, n), columns=["time", "angle", "energy"]).to_csv(path, index=False)
    return str(path)


def command(name, *arguments, **config):
    Path("config.yaml").write_text(json.dumps(config))
    return partial(main, [name, "--config", "config.yaml", *arguments])


def spec(name, **arguments):
    return {"class_path": f"advopt.{name}", "init_args": arguments}


def build(entry):
    """The object that a config entry stands for."""
    if not isinstance(entry, dict):
        return entry
    kind = getattr(advopt, entry["class_path"].removeprefix("advopt."))
    return kind(**{name: build(value) for name, value in entry["init_args"].items()})


def calibration_config(method, scale):
    return {
        "simulator": "speed_problems.decays",
        "observed": {"path": saved(TRUTH, OBSERVED * scale)},
        "space": SPACE,
        "budget": BUDGET * scale,
        "method": spec(method),
        "directory": f"{method}-{scale}",
    }


def calibrate(method, cli, scale):
    if cli:
        return command("calibrate", **calibration_config(method, scale))
    observed = draw(TRUTH, OBSERVED * scale)
    return partial(
        advopt.calibrate, decays, observed, SPACE, budget=BUDGET * scale, method=build(spec(method))
    )


def divergence(family, cli, scale):
    if cli:
        return command("divergence", saved(TRUTH, PAIR * scale), saved(NEARBY, PAIR * scale), family=family)
    p, q = draw(TRUTH, PAIR * scale), draw(NEARBY, PAIR * scale)
    return partial(advopt.adaptive_divergence, p, q, family=build(family))


def fit(cli, scale):
    if cli:
        data = {"observed": saved(TRUTH, PAIR * scale), "simulated": saved(NEARBY, PAIR * scale)}
        return command("fit", data={k: {"path": v} for k, v in data.items()}, trainer={"max_epochs": EPOCHS})
    p, q = draw(TRUTH, PAIR * scale), draw(NEARBY, PAIR * scale)
    trainer = lightning.Trainer(max_epochs=EPOCHS, accelerator="cpu", enable_progress_bar=False)
    return lambda: trainer.fit(advopt.Discriminator(), datamodule=TwoSamples(*halves(p, q, 0)))


def minimize(method, dimension, evaluations, cli, scale):
    options = {"space": {f"x{i}": [-3, 3] for i in range(dimension)}, "evaluations": evaluations * scale}
    if cli:
        return command("minimize", loss="speed_problems.valley", method=spec(method), **options)
    return partial(advopt.minimize, valley, method=build(spec(method)), **options)


def finished(scale):
    """The config of a run that has ended."""
    config = calibration_config("Pooled", scale)
    command("calibrate", **config)()
    return config


def resume(cli, scale):
    config = finished(scale)
    if cli:
        return command("calibrate", **config)
    observed, _ = advopt.EventFile(**config["observed"]).read()
    return partial(
        advopt.calibrate, decays, observed, SPACE, budget=config["budget"], directory=config["directory"]
    )


def report(cli, scale):
    directory = finished(scale)["directory"]
    return partial(main, ["report", directory]) if cli else partial(advopt.write_report, directory)


def read(suffix, scale):
    folder = Path(f"files-{scale}")
    if not folder.exists():
        folder.mkdir()
        readers.write(folder, ROWS * scale)
    return lambda: advopt.Samples.of(*advopt.EventFile(f"{folder}/events.{suffix}").read())


def store(scale):
    """Write blocks of 1,000 events of 10 features one by one, and read them back."""
    events = advopt.Samples(draw(TRUTH, 1000, ten_features))
    requests = [Request(block, np.zeros(3), TRUTH, len(events), block) for block in range(BLOCKS * scale)]

    def run():
        with closing(Store(Path(f"store-{scale}/events.sqlite"))) as file:
            file.add_round(0, requests)
            for request in requests:
                file.add_events(request.block, events)
            assert sum(1 for _ in file.blocks()) == len(requests)

    return run


def sbi(scale):
    problem = Problem(decays, SPACE, budget=BUDGET * scale)
    observed = advopt.Samples(draw(TRUTH, OBSERVED * scale))
    return partial(neural_likelihood, problem, observed, np.random.default_rng(0), **SBI[0])


def large(observed, budget, scale):
    events = draw(TRUTH, observed * scale, ten_features)
    return partial(advopt.calibrate, ten_features, events, SPACE, budget=budget * scale)


FAMILIES = {
    "trees": spec("BoostedTrees"),
    "trees-full": spec("BoostedTrees", capacity="full"),
    "dropout": spec("Neural"),
    "l2": spec("Neural", capacity="l2"),
    "network-full": spec("Neural", capacity="full"),
    "nested": spec("NestedWidths"),
    "grid": spec("GridSearch", family=spec("BoostedTrees")),
}
_BOTH_WAYS = {
    **{f"calibrate-{m.lower()}": partial(calibrate, m) for m in ("Pooled", "Bayesian", "AVO", "NES")},
    **{f"divergence-{name}": partial(divergence, family) for name, family in FAMILIES.items()},
    "fit": fit,
    "minimize-nes": partial(minimize, "NES", 12, 5000),
    "minimize-bayesian": partial(minimize, "Bayesian", 4, 12),
    "resume": resume,
    "report": report,
}
CASES = {
    **{
        name + way: partial(case, cli)
        for name, case in _BOTH_WAYS.items()
        for way, cli in (("", False), ("-cli", True))
    },
    **{f"read-{suffix}": partial(read, suffix) for suffix in ("csv", "npz", "parquet", "h5", "root")},
    "store": store,
    "large-observed": partial(large, 1_000_000, BUDGET),
    "large-budget": partial(large, 200_000, 200_000),
}
