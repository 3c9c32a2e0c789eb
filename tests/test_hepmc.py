"""Pythia's events as HepMC text, against what Pythia itself says of each particle."""

import io
from graphlib import TopologicalSorter

import numpy as np
import pytest

import advopt
from advopt.simulation.calling import integer_seed
from advopt.simulation.pythia import hepmc

pytest.importorskip("pythia8mc")
from advopt.problems.z_decays import SETTINGS as LEP

# Drell-Yan at a low energy has beam remnants and showers from both beams, and starts quickly.
PROTONS = {
    "Beams:eCM": 900,
    "WeakSingleBoson:ffbar2gmZ": True,
    "PartonLevel:MPI": False,
    "25:m0": 0,
}
WEIGHTED = {
    "Beams:eCM": 900,
    "HardQCD:gg2gg": True,
    "PhaseSpace:pTHatMin": 20,
    "PhaseSpace:bias2Selection": True,
    "PartonLevel:MPI": False,
    "25:m0": 0,
}


def written(pythia, n):
    """Each event's lines by their first letter, as lists of words."""
    pythia.write_hepmc({}, n, np.random.default_rng(0), stream := io.BytesIO())
    assert stream.getvalue().startswith(hepmc.START) and stream.getvalue().endswith(hepmc.END)
    events = []
    for line in stream.getvalue()[len(hepmc.START) : -len(hepmc.END)].decode().splitlines():
        kind, *words = line.split(" ")
        events += [{}] * (kind == "E")
        events[-1].setdefault(kind, []).append(words)
    return events


@pytest.mark.parametrize("settings", [LEP, PROTONS, WEIGHTED], ids=["LEP", "protons", "weighted"])
def test_every_particle_keeps_its_momentum_status_place_and_mothers(settings, monkeypatch):
    monkeypatch.setattr("advopt.simulation.pythia.adapter.HEPMC_BATCH", 7)
    simulator = advopt.Pythia(settings=settings)
    pythia = simulator._start({}, integer_seed(np.random.default_rng(0)))
    for number, lines in enumerate(written(simulator, 15), 1):
        assert pythia.next()
        record = [pythia.event[index] for index in range(1, pythia.event.size())]
        assert lines["E"] == [[str(number), str(len(lines["V"])), str(len(record))]]
        assert float(lines["W"][0][0]) == pythia.infoPython().weight()
        assert [int(words[0]) for words in lines["V"]] == list(range(-1, -len(lines["V"]) - 1, -1))
        mothers = {0: []} | {int(v[0]): [int(m) for m in v[2].strip("[]").split(",")] for v in lines["V"]}
        places = {0: []} | {int(v[0]): [float(x) for x in v[4:]] for v in lines["V"]}
        entering = [mother for group in mothers.values() for mother in group]
        assert len(entering) == len(set(entering))
        for words, particle in zip(lines["P"], record, strict=True):
            assert (int(words[2]), int(words[8])) == (particle.id(), particle.statusHepMC())
            momentum = particle.px(), particle.py(), particle.pz(), particle.e(), particle.m()
            assert [float(word) for word in words[3:8]] == pytest.approx(momentum, rel=1e-11, abs=0)
            assert (int(words[0]) in entering) != particle.isFinal()
            assert set(particle.motherList()) <= set(mothers[int(words[1])])
            if particle.statusAbs() == 91:
                place = particle.xProd(), particle.yProd(), particle.zProd(), particle.tProd()
                assert (places[int(words[1])] or [0] * 4) == pytest.approx(place, rel=1e-11, abs=0)
        TopologicalSorter({int(words[0]): mothers[int(words[1])] for words in lines["P"]}).prepare()
    assert float(lines["A"][0][2]) == pytest.approx(1e9 * pythia.infoPython().sigmaGen())


def test_numbers_of_any_size_are_read_back():
    values = np.array(
        [0, -0.0, 1, -10, 0.1, 0.9999999999999999, 999.9999999999999, 1e-79, -1e-300, 7e15, np.pi]
    )
    text = [row.tobytes().replace(b"\0", b"") for row in hepmc._reals(values)]
    assert [float(word) for word in text] == pytest.approx(values, rel=1e-11, abs=1e-200)
    codes = np.array([0, 7, -10, 9999, 10_000, -1_000_822_080], np.int32)
    assert [row.tobytes().replace(b"\0", b"").decode() for row in hepmc._integers(codes)] == [
        *map(str, codes)
    ]


def test_pythia_alone_needs_features():
    with pytest.raises(advopt.AdvoptError, match="needs `features`"):
        advopt.Pythia(settings=LEP).check_space(advopt.Space({"StringZ:aLund": (0, 2)}))
