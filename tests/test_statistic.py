"""`result.statistic`, against analytic scores, and through files."""

import copy
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from chance import generator
from torch import nn

from advopt import Channel, Discriminator, Histogram, Pooled, Process, Real, Result, Samples, calibrate
from advopt.divergence.scaling import Scaler
from advopt.errors import InputError, StoreError
from advopt.inference.statistics import recorded, restored
from advopt.summaries.bases import OnColumns, Ramps, bases
from advopt.summaries.score import Score

FIXTURES = Path(__file__).parent / "fixtures"
BRIEF = {"max_steps": 20}
MISSED = 0.5  # of the score's RMS. A zero score misses 1, and one in the wrong units here far more


def simulate(params, n, rng):
    return pd.DataFrame({"x": rng.normal(params["mu"], 50, n), "t": rng.exponential(params["tau"], n)})


def missed(found, exact):
    return np.sqrt(np.mean(np.square(np.asarray(found) - exact), 0) / np.mean(np.square(exact), 0)).max()


@pytest.fixture(scope="module")
def events():
    return simulate({"mu": 1000, "tau": 0.02}, 3000, generator(0))


@pytest.fixture(scope="module")
def result(events):
    space = {"mu": (800, 1200), "fixed": 1, "tau": Real(0.005, 0.1, log=True)}
    return calibrate(simulate, events, space, budget=12_000, trainer=BRIEF)


def test_it_is_the_score_in_the_parameters_own_units(result, events):
    mu, tau = result.params["mu"], result.params["tau"]
    assert (result.statistic.names, result.statistic.columns) == (["mu", "tau"], ["x", "t"])
    exact = np.column_stack([(events.x - mu) / 50**2, (events.t - tau) / tau**2])
    assert missed(result.statistic(events), exact) < MISSED


def test_it_takes_events_in_any_form(result, events):
    statistic, expected = result.statistic, result.statistic(events)
    columns = {name: torch.tensor(events[name].to_numpy()) for name in ("t", "x")}
    for form in (events[["t", "x"]].assign(other=1), events.to_numpy(), torch.tensor(events.values), columns):
        assert torch.equal(statistic(form), expected)
    assert statistic(torch.tensor(events.values).float()).dtype == torch.float32
    assert statistic(events[:0]).shape == (0, 2)
    assert not nn.Sequential(statistic).train()[0].training
    with pytest.raises(InputError, match="shape"):
        statistic(torch.zeros(5, 3))


def test_its_gradient_is_the_change_of_its_mean_under_a_shift(result, events):
    shift, values = torch.zeros(2, dtype=torch.float64, requires_grad=True), torch.tensor(events.values)
    result.statistic(values + shift)[:, 0].mean().backward()
    above, below = (result.statistic(values + torch.tensor([step, 0]))[:, 0].mean() for step in (0.05, -0.05))
    assert float(shift.grad[0]) == pytest.approx(float(above - below) / 0.1, rel=0.02)


def test_it_survives_files_and_copies(result, events, tmp_path):
    result.save(tmp_path / "result.json")
    for other in (Result.load(tmp_path), pickle.loads(pickle.dumps(result)), copy.deepcopy(result)):
        assert torch.allclose(other.statistic(events), result.statistic(events))
    shutil.copyfile(FIXTURES / "result-format-3.json", tmp_path / "result.json")
    with pytest.raises(StoreError, match="without its statistic"):
        _ = Result.load(tmp_path).statistic  # the file is another result's
    (tmp_path / "result.statistic.npz").write_bytes(b"PK")
    assert Result.load(tmp_path).params


@pytest.mark.parametrize("shape", [(3,), (8, 8), "lists"])
def test_every_basis_and_supplied_network_is_restored_and_differentiable(shape):
    rng = np.random.default_rng(0)
    lists = [rng.normal(size=(rng.integers(1, 5), 2)) for _ in range(50)]
    values = Samples.of_lists(lists).values if shape == "lists" else rng.normal(size=(50, *shape))
    scaler, events, network = Scaler.fit(values), torch.tensor(values), Discriminator()
    network.prepare(scaler, outputs=2, classify=False)
    scaled = scaler(events)
    found = bases(scaled, torch.randn(50, 1), torch.ones(50))
    found += [OnColumns(torch.tensor([1]), Ramps(scaled[:, [1]]))] if shape == (3,) else []
    weight = torch.randn(sum(basis(scaled).shape[1] for basis in found) + 2, 1).double()
    score = Score(scaler, found, [network], weight, torch.zeros(1).double(), ["a"], None)
    (again,) = restored(recorded([score]))
    assert torch.allclose(again(lists if shape == "lists" else values), score(events))
    (gradient,) = torch.autograd.grad(again(events.requires_grad_()).sum(), events)
    assert gradient.isfinite().all() and gradient.any()


class Own(Discriminator):
    def __init__(self, activation="Tanh"):
        super().__init__()
        self.activation = activation

    def build(self, event_shape, outputs):
        return nn.Sequential(nn.Linear(1, 8), getattr(nn, self.activation)(), nn.Linear(8, outputs))


def shifted(params, n, rng):
    return rng.normal(params["mu"], 1, n)


def test_a_users_class_is_never_imported_but_given(tmp_path, monkeypatch):
    monkeypatch.setattr("advopt.summaries.statistic.bases", lambda *_: [])  # so that the network is needed
    monkeypatch.setattr("advopt.calibration.write_report", lambda *_: None)
    data, options = generator(1).normal(0, 1, 500), {"budget": 1000, "directory": tmp_path, "trainer": BRIEF}
    first, again = (calibrate(shifted, data, {"mu": (-2, 2)}, method=Pooled(Own()), **options) for _ in "12")
    for other in (again, Result.load(tmp_path, model=Own())):
        assert torch.allclose(other.statistic(data), first.statistic(data))
    with pytest.raises(StoreError, match=r"model=Own\("):
        _ = Result.load(tmp_path).statistic
    with pytest.raises(StoreError, match="same arguments"):
        _ = Result.load(tmp_path, model=Own("ReLU")).statistic


def test_each_channel_of_events_has_the_score_of_its_intensity(tmp_path):
    rng = generator(2)
    signal = Process(rng.normal(0, 1, 10_000), rate=lambda p: 300 * p["mu"])
    data = np.r_[rng.normal(0, 1, 300), rng.uniform(-5, 5, 1000)]
    table = Histogram("0", [-5, 0, 5], [150, 150], [12, 12], normalization="absolute")
    channels = [
        Channel("peak", [signal, Process(rng.uniform(-5, 5, 10_000), rate=1000)], data),
        Channel("binned", [Process(rng.normal(0, 1, 1000), rate=lambda p: 300 * p["mu"])], table),
    ]
    result = calibrate(channels=channels, space={"mu": (0, 3)}, trainer=BRIEF)
    result.save(tmp_path / "fit.json")
    density = 300 * np.exp(-(data[:, None] ** 2) / 2) / np.sqrt(2 * np.pi)
    for statistic in (result.statistic, Result.load(tmp_path / "fit.json").statistic):
        assert statistic["binned"] is None
        assert missed(statistic["peak"](data), density / (result.params["mu"] * density + 100)) < MISSED


def test_format_1_gives_the_outputs_that_it_was_stored_with():
    folder = FIXTURES / "statistic-format-1"
    stored = json.loads((folder / "outputs.json").read_text())
    scores = Result.load(folder).statistic(stored["events"]).numpy()
    assert scores == pytest.approx(np.array(stored["scores"]), abs=1e-4)
