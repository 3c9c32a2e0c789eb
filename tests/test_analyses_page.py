"""The worked example of docs/analyses.md, against its exact extended unbinned fit."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from chance import HIGHEST, LOWEST, SIGMAS
from scipy import optimize, stats
from test_manual import blocks

from advopt import Result
from advopt.cli import main

SCATTER = 0.4  # of the fit about the exact one, in its errors: the stored events are 5 and 10 times the data


def exact_fit():
    search, control = (np.loadtxt(f"{name}.csv", skiprows=1) for name in ("search", "control"))
    search = search[(search > 100) & (search < 160)]

    def loss(x):
        mu, mass, norm, slope, scale = x
        length = 1 / (1 / 30 - slope / 100)
        tilted = norm * length / 30 * np.exp(-0.3 * slope)
        parts = [
            (50 * mu, stats.norm(mass * scale, 2 * scale)),
            (1000 * tilted, stats.expon(90 * scale, length * scale)),
        ]
        count = 2000 * tilted + sum(n * (law.cdf(160) - law.cdf(100)) for n, law in parts)
        logs = np.log(sum(n * law.pdf(search) for n, law in parts)).sum()
        logs += np.log(2000 * tilted * stats.expon(90, length).pdf(control)).sum()
        return count - logs - stats.norm(1, 0.01).logpdf(scale)

    start, units = np.array([1, 125, 1, 0, 1]), np.array([0.2, 1, 0.02, 0.05, 0.01])
    best = optimize.minimize(lambda z: loss(start + units * z), np.zeros(5)).x
    slopes = lambda z: optimize.approx_fprime(z, lambda y: loss(start + units * y), 1e-3)  # noqa: E731
    covariance = np.linalg.inv(optimize.approx_fprime(best, slopes, 1e-3))
    return start + units * best, units * np.diag(covariance) ** 0.5


def test_the_python_finds_the_exact_fit_and_the_yaml_is_the_same_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "model", raising=False)
    main(["init", "--kind", "analysis"])
    for name, text in zip(("model.py", "fit.py"), blocks("analyses.md", "python"), strict=True):
        Path(name).write_text(text, encoding="utf-8")
    Path("run.yaml").write_text(blocks("analyses.md", "yaml")[0], encoding="utf-8")

    result = runpy.run_path("fit.py")["result"]
    assert result.valid
    for name, value, error in zip(result.params, *exact_fit(), strict=True):
        assert abs(result.params[name] - value) < SIGMAS * SCATTER * error
        assert LOWEST < result.errors[name] / error < HIGHEST

    capsys.readouterr()
    main(["calibrate", "--config", "run.yaml"])
    assert "upper limit on mu" in capsys.readouterr().out
    repeated = Result.load("runs/search/result.json")
    for name, value in result.params.items():
        assert repeated.params[name] == pytest.approx(value, abs=SCATTER * result.errors[name])
