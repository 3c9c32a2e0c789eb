"""What is refused of processes and channels before anything is simulated, and what is not."""

import math

import numpy as np
import pandas as pd
import pytest
import torch

import advopt
from advopt import Channel, Choice, Histogram, Process, Ragged, Samples, Space
from advopt.analysis.analysis import Analysis
from advopt.errors import InputError

RNG = np.random.default_rng(0)
STORED = pd.DataFrame({"m": RNG.uniform(1, 9, 1000), "truth": RNG.uniform(1, 9, 1000)})
OBSERVED = pd.DataFrame({"m": RNG.uniform(1, 9, 100)})
SPACE = {"mu": (0, 5), "scale": (0.9, 1.1), "width": 2.0}
LISTS = [RNG.random((size, 2)) for size in RNG.integers(1, 5, 30)]
TABLE = Histogram("m", [1, 5, 9], [40, 0], normalization="absolute")


def never(params, n, rng):
    raise AssertionError


def both(params):
    return params["mu"] * params["scale"]


def analysis(source=STORED, observed=OBSERVED, where=None, space=SPACE, constraint=None, **options):
    process = Process(source, **{"rate": both, "name": "signal"} | options)
    return Analysis([Channel("peak", [process], observed, where)], Space(space, constraint))


def in_place(params, events):
    events["m"] *= params["scale"]
    return events


BAD_FUNCTIONS = {
    "rate is -1 at {'mu': 0.0}": {"rate": lambda p: p["mu"] * 1e4 - 1},
    "rate is inf": {"rate": lambda p: 1 / p["mu"]},
    "rate must return one number, got the shape": {"rate": lambda p: p["mu"] * torch.ones(2)},
    "rate must return one number, got None": {"rate": lambda p: None},
    r"rate must take \(params\)": {"rate": lambda p, e: 1},
    "rate reads 'nu', but the space has": {"rate": lambda p: p["nu"]},
    r"rate by \['scale'\] disagrees .* torch": {"rate": lambda p: p["mu"] * math.exp(p["scale"])},
    "'kind', whose choices are not numbers": {
        "rate": lambda p: p["kind"],
        "space": SPACE | {"kind": Choice(["a", "b"])},
    },
    "weight failed at .* ZeroDivisionError": {"weight": lambda p, e: 1 / 0},
    r"weight must return one number per event.* got the shape \(\d+, 1\)": {
        "weight": lambda p, e: e["m"][:, None]
    },
    "weight must treat each event on its own": {"weight": lambda p, e: e["m"] / e["m"].mean()},
    "weight gives other values each time": {"weight": lambda p, e: torch.rand_like(e["m"])},
    r"weight by \['mu'\] disagrees": {"weight": lambda p, e: e["m"] ** p["mu"].item()},
    "weight failed .* write it with torch": {"weight": lambda p, e: np.exp(p["mu"] * e["m"])},
    "transform must return a dict": {"transform": lambda p, e: e["m"]},
    "transform must return one number per event": {"transform": lambda p, e: {"m": e["m"][:5]}},
    r"unknown columns \['mass'\]": {"transform": lambda p, e: {"mass": e["m"]}},
    "transform changes": {"transform": in_place},
}


@pytest.mark.filterwarnings("ignore:Converting a tensor", "ignore:__array_wrap__")
@pytest.mark.parametrize("source", [STORED, never], ids=["stored", "simulator"])
@pytest.mark.parametrize("cause", BAD_FUNCTIONS)
def test_a_bad_function_is_refused_by_name(cause, source):
    with pytest.raises(InputError, match=f"process 'signal' in channel 'peak': .*{cause}"):
        analysis(source, **BAD_FUNCTIONS[cause])


BAD_INPUT = {
    "weight is not finite": {"weight": lambda p, e: (e["truth"] - 1.05).log()},
    "gradient of its weight is not finite": {"weight": lambda p, e: ((e["m"] > 5) * p["mu"]).sqrt()},
    "reads the column 'true'": {"weight": lambda p, e: e["true"]},
    r"reads the parameters \['scale'\]": {"rate": lambda p: p["mu"]},
    r"reads the parameters \['mu', 'scale'\]": {"source": never, "params": ["width"], "rate": 1},
    r"`params` name \['mass'\]": {"source": never, "params": ["mass"]},
    "`params` must be a list": {"source": never, "params": "mu"},
    "these events are stored": {"params": ["mu"]},
    "rate must be one finite number": {"rate": -1},
    "one finite number that is not negative": {"rate": [1, 2]},
    "cost must be a positive number": {"cost": 0},
    r"fixed weights as Samples": {"weight": np.ones(1000)},
    "neither a simulator nor usable events": {"source": "signal.csv"},
    r"columns \['m'\] are missing": {"source": STORED[["truth"]]},
    r"lack the observed columns \['m'\]": {"source": STORED[["truth"]], "weight": lambda p, e: e["truth"]},
    r"reads \['truth'\], but the columns of the observed events": {"where": "truth > 1"},
    r"reads \['pt'\], but the columns of its events": {"observed": TABLE, "where": "pt > 1"},
    "none of its 1,000 events pass the cut": {"where": "m > 10"},
    r"shape \(2,\), but \(1,\)": {"source": STORED.to_numpy(), "observed": [1.0], "weight": lambda p, e: 1},
    "needs the observable 'm'": {"source": {"a": [1.0], "b": [2.0]}, "observed": TABLE},
    "'absolute', so they need": {"observed": TABLE, "rate": None},
    "at least 20 observed events": {"where": "m > 8.9", "rate": None},
    "`weight` needs events that are table rows": {
        "source": LISTS,
        "observed": LISTS,
        "weight": lambda p, e: 1,
    },
    "`where` needs events that are table rows": {
        "source": never,
        "observed": np.ones((30, 4, 4)),
        "where": "a > 1",
    },
    "observed events have no names": {"source": never, "observed": np.ones(5), "weight": lambda p, e: e["m"]},
}


@pytest.mark.parametrize("cause", BAD_INPUT)
def test_bad_input_is_refused(cause):
    with pytest.raises(InputError, match=cause):
        analysis(**BAD_INPUT[cause])


def test_channels_and_processes_must_be_told_apart_and_add_up():
    process, other = Process(STORED, rate=both, name="a"), Process(STORED)
    for cause, processes in (
        ("two processes are named 'a'", [process] * 2),
        ("needs a `rate`", [process, other]),
    ):
        with pytest.raises(InputError, match=f"channel 'c': .*{cause}"):
            Channel("c", processes, OBSERVED)
    with pytest.raises(InputError, match="two channels are named 'c'"):
        Analysis([Channel("c", [process], [])] * 2, Space(SPACE))
    with pytest.raises(InputError, match="'absolute', so they need"):
        advopt.calibrate(never, TABLE, {"mu": (0, 1)}, budget=1000)


def test_channels_must_not_share_observed_events():
    def two(first, second, cuts=(None, None)):
        process = Process(never, rate=1)
        pairs = zip("ab", (first, second), cuts, strict=True)
        return Analysis([Channel(name, [process], data, cut) for name, data, cut in pairs], Space(SPACE))

    for arguments in ((OBSERVED, OBSERVED, ("m < 6", "m > 5")), (STORED[:500], STORED[["m"]][480:])):
        with pytest.raises(InputError, match=r"'a' and 'b' share \d+ observed events"):
            two(*arguments)
    two(OBSERVED, OBSERVED, ("m < 5", "m >= 5"))
    two(np.zeros(3), np.zeros(7))
    for decimals in range(7):
        two(*RNG.normal(size=(2, 20_000)).round(decimals))
        two(*RNG.normal(size=(2, 30)).round(decimals))
    two(*RNG.normal(90, 1, (2, 200_000)).astype("f4"))
    two(*np.log(RNG.poisson(50, (2, 15))))


GOOD_INPUT = {
    "a constraint keeps the rate positive": {
        "rate": lambda p: p["mu"] - p["scale"],
        "constraint": lambda p: p["mu"] > p["scale"] + 1e-9,
    },
    "a branch": {"rate": lambda p: p["scale"] if p["mu"] > 4.9 else 1.0},
    "a kink": {"weight": lambda p, e: (p["mu"] * e["m"] - 9).clamp(min=0)},
    "a moving threshold": {"weight": lambda p, e: 1.0 + (e["m"] * p["scale"] > 5)},
    "float32": {"weight": lambda p, e: (p["scale"].float() * e["m"].float()).exp()},
    "NumPy on columns": {"weight": lambda p, e: p["mu"] * torch.from_numpy(np.exp(e["m"].numpy()))},
    "one factor": {"weight": lambda p, e: p["scale"]},
    "a truth column": {"transform": lambda p, e: e | {"m": e["truth"] * p["scale"]}},
    "a truth column as an index": {
        "weight": lambda p, e: torch.ones(9)[e["truth"].long() - 1][: len(e["m"])]
    },
    "no events": {"observed": OBSERVED[:0], "where": "m > 2"},
    "an empty list": {"observed": [], "where": "m > 2"},
    "a table": {"observed": TABLE, "where": "truth > 2", "transform": lambda p, e: {"truth": e["m"]}},
}


@pytest.mark.parametrize("source", [STORED, never], ids=["stored", "simulator"])
@pytest.mark.parametrize("name", GOOD_INPUT)
def test_good_input_passes(name, source):
    producers = analysis(source, **GOOD_INPUT[name]).producers()
    for producer in producers:
        producer.accept(Samples.of(STORED))


def test_mixed_events_fill_tables_through_their_plain_columns():
    mixed = {"m": STORED["m"], "tracks": Ragged(np.full(1000, 2), RNG.random(2000))}
    analysis(mixed, TABLE, "m > 2", transform=lambda p, e: {"m": e["m"] * p["scale"]})
    with pytest.raises(InputError, match=r"\['tracks'\] of its events hold lists"):
        analysis(mixed, TABLE, "tracks > 2")


def test_what_each_function_reads_is_recorded():
    found = analysis(
        rate=lambda p: p.get("mu") * p["width"],
        weight=lambda p, e: math.prod({**p}.values()),
        transform=lambda p, e: {"m": e["m"] * p["scale"]},
    )
    reads = found.reads(found.channels[0].processes[0])
    assert {role: mask.tolist() for role, mask in reads.items()} == {
        "rate": [True, False],
        "weight": [True, True],
        "transform": [False, True],
    }


def test_unnamed_columns_take_the_other_sides_names():
    plain = Samples(STORED["m"].to_numpy())
    assert Channel("c", [Process(never)], OBSERVED).named(plain).columns == ("m",)
    assert Channel("c", [Process(never)], OBSERVED).named(Samples(STORED.to_numpy())).columns is None
    channel = Channel("c", [Process(STORED[["m"]], rate=1)], plain.values, where="m > 10")
    assert channel.observed.columns == ("m",) and not len(channel.observed)
