"""The ALEPH observables, on events with known answers and against the measurement."""

import numpy as np
import pytest

from advopt import HistogramFile, Particles, aleph_observables
from advopt.cli.config import load


def test_a_symmetric_three_prong_event_and_an_empty_one():
    angles = 2 * np.pi / 3 * np.arange(3)
    px, py = np.r_[10 * np.cos(angles), 0, 0], np.r_[10 * np.sin(angles), 0, 0]
    pz, energy = np.array([0, 0, 0, 9.7, 40]), np.array([10.1, 10.1, 10.1, 9.7, 40])
    ones = np.ones(5, int)
    event, charge = np.array([0, 0, 0, 0, 1]), np.array([1, -1, 1, 0, 0])
    samples = aleph_observables(Particles(2, event, ones, ones, px, py, pz, energy, ones, charge, ones > 0))
    found = samples.observables()
    expected = {"1 - thrust": 1 / 3, "sphericity": 0.75, "aplanarity": 0, "C": 0.75, "thrust minor": 0}
    expected |= {
        "oblateness": 3**-0.5,
        "charged multiplicity": 3,
        "heavy jet mass": (20.2**2 - 100) / 30.3**2,
    }
    assert {name: found[name][0] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert found["x"].entries == pytest.approx([0.5] * 3)
    assert sorted(found["rapidity"].entries) == pytest.approx(np.arctanh(np.array([5, 5, 10]) / 10.1))
    assert found["pT out"].entries == pytest.approx([0] * 3, abs=1e-6)
    assert samples.weights.tolist() == [1, 0]


def test_the_config_reads_the_same_tables_from_rivet_3_and_rivet_4(real_data, configs):
    observed = load((configs / "pythia_aleph.yaml").read_text())["observed"]
    files = real_data / "ALEPH_1996_S3486095.yoda", real_data / "formats" / observed["path"]
    for old, new in zip(*(HistogramFile(f, observed["tables"]).read().tables for f in files), strict=True):
        assert new.values == pytest.approx(old.values) and new.density == old.density
        assert new.errors == pytest.approx(old.errors, rel=1e-5)
        assert new.normalization == "mean" or new.edges == pytest.approx(old.edges)


def test_monash_describes_every_table_of_the_config_within_a_few_percent(real_data, configs):
    pytest.importorskip("pythia8mc")
    from advopt.problems.z_decays import ZDecays

    observed = load((configs / "pythia_aleph.yaml").read_text())["observed"]
    tables = HistogramFile(
        str(real_data / "formats" / observed["path"]), observed["tables"], theory=0.05
    ).read()
    events = ZDecays(aleph_observables)({}, 3000, np.random.default_rng(0))
    assert events.values.nbytes < 500 * len(events)
    assert {t.name: t.chi2 for t in tables.compare_events(events).tables if t.chi2 > 4 * t.ndf} == {}
