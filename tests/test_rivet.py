"""Real Rivet, where it is installed: see `make rivet`."""

import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import advopt
from advopt.cli import main
from advopt.errors import InputError, MissingExtraError
from advopt.simulation.calling import call
from advopt.simulation.rivet.adapter import Rivet
from advopt.simulation.rivet.installation import Installation

try:
    Installation.find()
except MissingExtraError as error:
    pytest.skip(str(error), allow_module_level=True)
pytest.importorskip("pythia8mc")
from advopt.problems.z_decays import ZDecays

ALEPH = "ALEPH_1996_I428072"
SPACE = advopt.Space({"StringZ:aLund": (0.3, 1.5)})
JETS = {"HardQCD:gg2gg": True, "PhaseSpace:pTHatMin": 50, "25:m0": 0} | dict.fromkeys(
    ["PartonLevel:ISR", "PartonLevel:FSR", "PartonLevel:MPI", "BeamRemnants:primordialKT", "HadronLevel:all"],
    False,
)


def tables(simulator, n):
    output = simulator({}, n, np.random.default_rng(0))
    return {table.name.partition("/")[2]: table.given for table in output.tables}


def test_rivet_and_numpy_find_the_same_histograms_in_the_same_events():
    found = tables(Rivet(ZDecays(), [ALEPH]), 500)
    events = ZDecays(advopt.aleph_observables)({}, 500, np.random.default_rng(0)).observables()
    for number, entries in ((1, events["sphericity"]), (3, events["1 - thrust"]), (9, events["x"].entries)):
        table = found[f"{ALEPH}/d{number:02}-x01-y01"]
        counts = np.array([np.sum((entries >= low) & (entries < high)) for low, high in table.edges])
        assert 500 * table.values * np.diff(table.edges)[:, 0] == pytest.approx(counts, abs=1.5, rel=0.005)


@pytest.mark.parametrize(
    ("analysis", "key", "tolerance"),
    [
        ("ALEPH_2001_I558327", "d07-x01-y01", 0.04),  # the mean x of the B hadrons that decay weakly
        ("OPAL_1998_I472637", "d09-x01-y03", 0.08),  # the multiplicity of events that begin with b quarks
        ("PDG_HADRON_MULTIPLICITIES", "d02-x01-y03", 0.08),  # neutral pions, which have decayed
    ],
)
def test_analyses_that_follow_the_history_agree_with_their_measurements(analysis, key, tolerance):
    rivet = Rivet(ZDecays(), [analysis])
    measured = rivet.reference([key]).values
    assert tables(rivet, 2000)[f"{analysis}/{key}"].values == pytest.approx(measured, rel=tolerance)


@pytest.mark.parametrize("biased", [False, True])
def test_weights_and_the_cross_section_arrive(biased):
    """Two jets' cross section well above the threshold, which biased events give only with their weights."""
    bias = {"PhaseSpace:bias2Selection": biased, "PhaseSpace:bias2SelectionPow": 3}
    rivet = Rivet(advopt.Pythia(settings=JETS | bias), ["MC_JETS"])
    spectrum = tables(rivet, 3000)["MC_JETS/jet_pT_1"]
    above = spectrum.edges[:, 0] > 80
    threshold = {"PhaseSpace:pTHatMin": spectrum.edges[above][0, 0]}
    direct = advopt.Pythia(lambda particles: particles.sum(), JETS | threshold, cross_section="pb")
    expected = direct({}, 300, np.random.default_rng(1)).event_weights.mean()
    assert spectrum.values[above] @ np.diff(spectrum.edges)[above, 0] == pytest.approx(expected, rel=0.2)


def test_a_program_gives_what_pythia_gives(tmp_path):
    ZDecays().write_hepmc({}, 100, np.random.default_rng(0), stream := io.BytesIO())
    (events := tmp_path / "made.hepmc").write_bytes(stream.getvalue())
    rivet = Rivet(advopt.Program(["cp", str(events), "{output}"], "events.hepmc"), [ALEPH])
    key = f"{ALEPH}/d09-x01-y01"
    assert (
        tables(rivet, 100)[key].values.tolist() == tables(Rivet(ZDecays(), [ALEPH]), 100)[key].values.tolist()
    )
    events.write_bytes(stream.getvalue()[: len(stream.getvalue()) // 2])
    assert "Rivet" in call(rivet, {}, 100, 0).cause
    events.write_text("x,y\n1,2\n" * 100)
    assert "Rivet" in call(rivet, {}, 100, 0).cause


@pytest.mark.parametrize(
    ("analyses", "settings", "cause"),
    [
        ([ALEPH, "ATLAS_2010_I882098"], {}, "ATLAS_2010_I882098 does not take the generator's beams"),
        ([ALEPH], {"Beams:eCM": 200}, f"{ALEPH} does not take the generator's beams or their energy"),
        ([f"{ALEPH}:MODE=FAST"], {}, f"{ALEPH} has no option MODE=FAST"),
    ],
)
def test_mistakes_are_refused_before_the_fit(analyses, settings, cause):
    with pytest.raises(InputError, match=cause):
        Rivet(ZDecays(settings=settings), analyses).check_space(SPACE)


def test_a_pattern_takes_the_tables_for_these_beams():
    with pytest.warns(UserWarning, match="left out.*d01-x01-y01"):
        found = Rivet(ZDecays(), ["PDG_HADRON_MULTIPLICITIES"]).reference(["d01-*"])
    assert [table.name for table in found.tables] == ["/REF/PDG_HADRON_MULTIPLICITIES/d01-x01-y03"]


def test_a_call_needs_no_torch():
    code = f"""
import sys, numpy
from advopt.problems.z_decays import ZDecays
from advopt.simulation.rivet.adapter import Rivet
Rivet(ZDecays(), ["{ALEPH}"])({{}}, 5, numpy.random.default_rng(0))
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parent)


def test_the_starter_tunes_to_alephs_data(tmp_path, monkeypatch):
    main(["init", str(tmp_path), "--kind", "rivet"])
    monkeypatch.chdir(tmp_path)
    main(["calibrate", "--config", "run.yaml", "--budget", "12000", "--calls", "30", "--workers", "2"])
    result = advopt.Result.load(Path("runs/first/result.json"))
    assert result.params["TimeShower:alphaSvalue"] == pytest.approx(0.135, abs=0.01)


def test_the_manuals_example(tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs/rivet.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec(re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)[0], {})
    card = dict(line.split(" = ") for line in Path("tune.cmnd").read_text().splitlines() if line[0] != "!")
    assert card["Beams:eCM"] == "91.2"
    assert float(card["TimeShower:alphaSvalue"]) == pytest.approx(0.135, abs=0.01)


def test_an_analysis_may_have_more_bins_than_a_fit():
    rivet = Rivet(ZDecays(), ["ALEPH_2004_I636645"])
    thrust = rivet.reference(["d54-x01-y01"])
    values, _ = call(rivet, {}, 1000, 0).aligned(thrust)
    assert values[-10:].sum() == pytest.approx(thrust.values[-10:].sum(), rel=0.1)
