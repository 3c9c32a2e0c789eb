"""Several simulators in one event source: their calls, failures, stores and reuse."""

import sys
import threading

import numpy as np
import pytest

import advopt
from advopt import Channel, Process, Result, Simulated, WithCut
from advopt.errors import BudgetError, InputError, SimulatorError, StoreError

SPACE = {"mass": (-1, 1), "slope": (0.5, 2), "mu": (0, 5), "width": 0.5}
OBSERVED = {"m": np.linspace(-1, 3, 50)}
CALLS = []


class Rounds(advopt.Pooled):
    """Spends the budget in two rounds, of 16 calls for each simulator, and keeps the blocks."""

    def minimum_budget(self, space, axes=None):
        return 0

    def run(self, source, observed, seed, observer):
        rng, owners = np.random.default_rng(seed), np.repeat(np.arange(len(observed.simulated)), 16)
        for _ in range(2 if source.budget else 0):
            sizes = np.full(len(owners), source.budget // (4 * len(owners)))
            points = rng.random((len(owners), len(source.space)))
            source.recall() or source.simulate(points, sizes, owners)
            observer(advopt.Step(source.spent, {}, {}, {}, {}))
        Rounds.blocks = source.blocks
        names = source.space.names
        return Result(
            dict.fromkeys(names, 0.0),
            dict.fromkeys(names, 1.0),
            np.eye(len(names)),
            1.0,
            source.spent,
            True,
            [],
            [],
            1.0,
            failures=[failure.record() for failure in source.failures],
        )


@pytest.fixture(autouse=True)
def without_report(monkeypatch):
    monkeypatch.setattr("advopt.calibration.write_report", lambda path: (path / "report.html").touch())
    CALLS.clear()


def peak(params, n, rng):
    assert set(params) == {"mass", "width"}
    CALLS.append("peak")
    return {"m": rng.normal(params["mass"], params["width"], n), "truth": np.full(n, params["mass"])}


def falling(params, n, rng):
    assert set(params) == {"slope"}
    CALLS.append("falling")
    return rng.exponential(params["slope"], n)


def channels(signal=peak, background=falling, rate=lambda p: 10 * p["mu"], where=None, **options):
    processes = [
        Process(signal, ["mass", "width"], rate, name="signal", **options),
        Process(background, ["slope"], 40, name="background"),
    ]
    return [Channel("search", processes, OBSERVED, where)]


def run(declared, space=SPACE, budget=1280, **options):
    result = advopt.calibrate(channels=declared, space=space, budget=budget, method=Rounds(), **options)
    return result, Rounds.blocks


def assert_same(first, second):
    assert [(b.owner, b.generated) for b in first] == [(b.owner, b.generated) for b in second]
    assert all(np.array_equal(a.samples.values, b.samples.values) for a, b in zip(first, second, strict=True))


def test_each_simulator_gets_its_own_parameters_and_keeps_its_columns():
    result, blocks = run(channels())
    assert result.events == 640 and not result.failures
    assert {(b.owner, b.samples.columns, b.point.shape) for b in blocks} == {
        (0, ("m", "truth"), (3,)),
        (1, None, (3,)),
    }


def test_workers_get_neither_the_functions_nor_stored_events_nor_torch():
    lock = threading.Lock()  # cannot be sent

    def rate(params):
        with lock:
            return 10 * params["mu"]

    def signal(params, n, rng):
        return {"m": rng.normal(params["mass"], 1, n), "torch": np.full(n, "torch" in sys.modules)}

    declared = channels(signal, lambda params, n, rng: rng.random(n), rate)
    (_, here), (_, there) = run(declared), run(declared, workers=2)
    assert all(
        np.array_equal(a.samples.values[:, 0], b.samples.values[:, 0])
        for a, b in zip(here, there, strict=True)
    )
    assert not any(block.samples.values[:, 1:].any() for block in there)


def test_a_simulator_that_always_fails_stops_the_run_by_name(tmp_path):
    def broken(params, n, rng):
        return falling(params, n, rng) if (tmp_path / "licence").exists() else 1 / 0

    with pytest.raises(
        SimulatorError, match=r"16 calls of process 'background' in channel 'search'.*ZeroDiv"
    ):
        run(channels(background=broken), directory=tmp_path)
    (tmp_path / "licence").touch()
    CALLS.clear()
    assert not run(channels(background=broken), directory=tmp_path, check=False)[0].failures
    assert CALLS.count("peak") == 16  # of the second round


def test_failed_calls_are_retried_and_name_their_process():
    def flaky(params, n, rng):
        return falling(params, n, rng) if params["slope"] < 1.6 else 1 / 0

    result, blocks = run(channels(background=flaky))
    assert {failure["attempt"] for failure in result.failures} == {0, 1}
    assert all(
        f["cause"].startswith("process 'background'") and list(f["params"]) == ["slope"]
        for f in result.failures
    )
    assert {block.owner for block in blocks if not block.samples} == {1}


def test_edited_functions_and_cuts_keep_the_events(tmp_path):
    _, first = run(channels(), directory=tmp_path)
    CALLS.clear()
    edited = channels(rate=lambda p: p["mu"], where="m > 0", weight=lambda p, e: e["truth"] ** 2, cost=3)
    result, second = run(edited, directory=tmp_path)
    assert_same(first, second)
    assert CALLS == ["peak", "falling"]
    assert sum(flag.startswith("Checked: the simulator of process") for flag in result.flags) == 2


def test_an_interrupted_replay_leaves_no_stale_result(tmp_path):
    run(channels(), directory=tmp_path)
    assert (tmp_path / "result.json").exists()
    with pytest.raises(SystemExit):
        run(channels(), directory=tmp_path, observers=[lambda step: sys.exit()])
    assert not (tmp_path / "result.json").exists() and not (tmp_path / "report.html").exists()


def test_other_simulators_params_or_data_are_refused(tmp_path):
    shift = tmp_path / "shift"

    def background(params, n, rng):
        return rng.exponential(params["slope"], n) + shift.exists()

    run(channels(background=background), directory=tmp_path)
    [declared] = channels(background=background)
    wider = [declared.processes[0], Process(background, ["slope", "mu"], 40)]
    for other, cause in (
        (channels(), "simulator"),
        ([Channel("search", wider, OBSERVED)], "simulator"),
        ([Channel("search", declared.processes, {"m": [1.0]})], "observed sample"),
    ):
        with pytest.raises(StoreError, match=f"different {cause}"):
            run(other, directory=tmp_path)
    shift.touch()
    with pytest.raises(StoreError, match="different simulator for process 'background'"):
        run([declared], directory=tmp_path)


def test_a_function_that_fails_on_the_first_events_loses_none(tmp_path):
    with pytest.raises(InputError, match=r"'signal' in channel 'search': its weight reads the column 'true'"):
        run(channels(weight=lambda p, e: e["true"] ** 2), directory=tmp_path)
    assert CALLS == ["peak"]
    run(channels(weight=lambda p, e: e["truth"] ** 2), directory=tmp_path, check=False)
    assert len(CALLS) == 64


def test_a_run_is_reused_in_another_order_and_space_with_its_empty_calls(tmp_path):
    @WithCut
    def rare(params, n, rng):
        return (x := rng.exponential(params["slope"], n))[x > 3]

    _, first = run(channels(background=rare), directory=tmp_path / "first")
    assert any(not block.samples for block in first)
    swapped = [Channel("other", channels(background=rare)[0].processes[::-1], OBSERVED)]
    options = {"space": SPACE | {"mu": (0, 1)}, "budget": 0, "constraint": lambda p: p["mu"] > 0.8}
    result, second = run(swapped, reuse=[tmp_path / "first"], directory=tmp_path / "second", **options)
    _, third = run(channels(background=rare), reuse=[tmp_path / "second"], budget=0)
    assert_same(first, third)
    assert [block.owner for block in second] == [1 - block.owner for block in first]
    assert all(block.point[2] > 0.8 for block in second) and len(result.flags) == 2


def test_a_short_run_and_files_are_reused_where_their_simulator_is_plain(tmp_path):
    short = advopt.calibrate(falling, OBSERVED["m"] + 1, {"slope": (0.5, 2)}, budget=500, directory=tmp_path)
    np.savetxt(path := tmp_path / "peak.csv", np.ones((5, 2)), delimiter=",", header="m,truth", comments="")
    _, blocks = run(channels(), reuse=[tmp_path, Simulated(str(path), params={"mass": 0.1})], budget=0)
    assert sum(block.generated for block in blocks if block.owner == 1) == short.events
    assert [len(block.samples) for block in blocks if block.owner == 0] == [5]

    twins = [Channel("c", [Process(lambda p, n, rng: 0, rate=1, name=name) for name in "ab"], OBSERVED)]
    told = {"mass": 0, "slope": 1, "mu": 1}
    with pytest.raises(InputError, match=r"`process` one of \['a', 'b'\]"):
        run(twins, reuse=[Simulated(str(path), params=told)], budget=0)
    _, [block] = run(twins, reuse=[Simulated(str(path), params=told, process="b", generated=9)], budget=0)
    assert (block.owner, block.generated) == (1, 9)


def test_stored_events_alone_need_no_budget(tmp_path):
    stored = [Channel("c", [Process(OBSERVED, rate=lambda p: p["mu"])], [])]
    result, _ = run(stored, {"mu": (0, 5)}, budget=None, workers=2, directory=tmp_path)
    assert result.events == 0 and (tmp_path / "result.json").exists()
    with pytest.raises(BudgetError, match="budget must be 0"):
        run(stored, {"mu": (0, 5)})
    with pytest.raises(BudgetError, match="give a `budget`"):
        run(channels(), budget=None)


def test_one_plain_simulator_is_the_short_form():
    options = {"space": {"slope": (0.5, 2)}, "budget": 500}
    short = advopt.calibrate(falling, OBSERVED["m"] + 1, **options)
    assert (
        advopt.calibrate(channels=[Channel("c", [Process(falling)], OBSERVED["m"] + 1)], **options).params
        == short.params
    )
    with pytest.raises(InputError, match="either `channels` or"):
        advopt.calibrate(falling, channels=channels(), **options)
    with pytest.raises(InputError, match="there is no `observed`"):
        advopt.calibrate(falling, **options)
    with pytest.raises(InputError, match="fit these channels with Pooled"):
        advopt.calibrate(channels=channels(), space=SPACE, budget=10**5, method=advopt.AVO())
