"""What Pythia holds and generates is what was asked for."""

import numpy as np
import pytest

import advopt
from advopt import Choice, Pythia, WithCut
from advopt.errors import InputError, SimulatorError
from advopt.problems.z_decays import SETTINGS, ZDecays
from advopt.simulation.fingerprint import fingerprint
from advopt.simulation.pythia.settings import configured, share
from advopt.space import Space

pytest.importorskip("pythia8mc")
ALPHA = {"TimeShower:alphaSvalue": (0.1, 0.2)}
BANDS = "UncertaintyBands:List"
HARD = dict.fromkeys(["PartonLevel:ISR", "PartonLevel:FSR", "PartonLevel:MPI", "HadronLevel:all"], False)


def held(**arguments):
    return configured(Pythia(len, **arguments).settings).settings


def generate(simulator, n):
    return simulator({}, n, np.random.default_rng(0))


def quark(particles):
    return particles.sum(particles.id * (particles.id > 0) * (abs(particles.status) == 23))


@pytest.mark.parametrize("flavours", ["3 4 5", [3, 4, 5], range(3, 6), np.arange(3, 6)])
def test_every_flavour_of_a_list_is_generated(flavours):
    assert set(generate(ZDecays(quark, HARD | {"23:onIfAny": flavours}), 200).values.flat) == {3, 4, 5}


def test_lists_of_words_and_numbers_arrive_whole():
    bands = ["high fsr:muRfac=2.0", "low fsr:muRfac=0.5"]
    known = held(settings={BANDS: bands, "Charmonium:states(3S1)": [443, 100443, 30443]})
    assert (known.wvec(BANDS), known.mvec("Charmonium:states(3S1)")) == (bands, [443, 100443, 30443])
    lines = ["! a lone { in a comment", f"{BANDS} = {{{bands[0]},", "}", f"{BANDS}+= {{{bands[1]}}} ! more"]
    assert [band for band in held(settings=lines).wvec(BANDS) if band.strip()] == bands


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"23:onIfAny": "1,2,3"}, "spaces between"),
        ({"23:onIfAny": "[1 2 3]"}, "spaces between"),
        ({"411:oneChannel": "1 0,5 0 211 111"}, "spaces between"),
        ({BANDS: "high fsr:muRfac=2.0"}, "braces and commas"),
        ({"Charmonium:states(3S1)": "443 100443"}, "braces and commas"),
        ({"Charmonium:states(3S1)": "443, 100443"}, "braces and commas"),
        ([f"{BANDS} = {{high"], "never closed"),
        (["Main:subrun = 1", "Beams:eCM = 900"], "one setup"),
        ({"Beams:frameType": 4, "Beams:LHEF": "events.lhe"}, "independent events"),
        ({"include": "nowhere.cmnd"}, "cannot read the Pythia card nowhere"),
    ],
)
def test_what_pythia_would_cut_short_skip_or_repeat_is_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        Pythia(len, settings)


def state(known):
    def plain(value):
        return [str(item).strip() for item in value] if isinstance(value, list) else value

    maps = (
        getattr(known, f"get{k}Map")("") for k in ("Flag", "Mode", "Parm", "Word", "MVec", "PVec", "WVec")
    )
    return {name: plain(entry.valNow) for entries in maps for name, entry in entries.items()}


def test_each_of_pythias_own_cards_gives_what_pythia_reads_from_it():
    cards = sorted(share().glob("*/*.cmnd"))
    assert len(cards) > 40
    for card in cards:
        own, ours = configured([]), configured(Pythia(len, card=card.relative_to(share())).settings)
        assert own.readFile(str(card), False)
        assert state(ours.settings) == state(own.settings), card


def test_an_included_card_is_checked_and_is_part_of_the_simulator(tmp_path):
    main, part = tmp_path / "main.cmnd", tmp_path / "part.cmnd"
    main.write_text("include = part.cmnd\nStringZ:bLund = DEFAULT\nStringPT:sigma force= 1.5\n")
    part.write_text("StringZ:aLund = 0.5\nStringZ:bLund = 1.5\n")
    before, known = fingerprint(Pythia(len, card=main)), held(card=main)
    assert (known.parm("StringZ:aLund"), known.parm("StringPT:sigma")) == (0.5, 1.5)
    assert known.parm("StringZ:bLund") == known.parmDefault("StringZ:bLund")
    part.write_text("StringZ:aLund = 0.6\nStringZ:bLund = 1.5\n")
    assert fingerprint(Pythia(len, card=main)) != before
    for text, cause in {"StringZ:aLund = 0,5": "takes a number", "include main.cmnd": "itself"}.items():
        part.write_text(text)
        with pytest.raises(InputError, match=cause):
            Pythia(len, card=main)


def test_simulators_keep_the_digests_that_release_0_2_0_stored():
    lines = [f"{name} = {value} ! a remark" for name, value in SETTINGS.items()] + [
        f"{BANDS} = {{a,",
        " b} c",
    ]
    simulators = (
        ZDecays(settings={"Charmonium:states(3S1)": [443, 100443]}),
        Pythia(advopt.tune_observables, lines),
    )
    assert [fingerprint(simulator)[:16] for simulator in simulators] == [
        "350a26b16f630e29",
        "4f6d01d4777bdf81",
    ]


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        ({"23:mWidth": (2, 4)}, "replaces 3.0 with 2.50.*doForceWidth"),
        ({"23:0:bRatio": (0.1, 0.3)}, "replaces 0.2"),
        ({"23:tau0": (0.1, 0.3)}, "replaces 0.2"),
        (ALPHA | {"23:mWidth": 3}, "replaces 3"),
        (ALPHA | {"StringZ:aLund": 7}, "allows 0 to 2"),
        (ALPHA | {"StringZ:aLnud": 1}, "no setting"),
        ({"Random:setSeed": Choice([False, True])}, "replaces off"),
    ],
)
def test_a_parameter_that_would_not_be_used_is_refused_before_any_event(space, cause):
    with pytest.raises(InputError, match=cause):
        ZDecays().check_space(Space(space))


def test_a_forced_width_is_used_and_an_unused_fixed_one_is_reported():
    def mass(particles):
        return particles.sum(particles.m * (particles.status == -22))

    forced = HARD | {"23:doForceWidth": True, "WeakZ0:gmZmode": 2, "PDF:lepton": True, "Beams:eCM": 100}
    simulator = ZDecays(mass, forced)
    simulator.check_space(Space({"23:mWidth": (0.1, 4)}))
    masses = simulator({"23:mWidth": 0.2}, 1000, np.random.default_rng(0)).values
    assert np.ptp(np.quantile(masses, [0.25, 0.5])) < 0.3  # half the width, and a little for the flux
    with pytest.warns(UserWarning, match="23:mWidth is not used"):
        ZDecays(settings={"23:mWidth": 3}).check_space(Space(ALPHA))


@pytest.mark.parametrize("weighted", [False, True])
def test_features_select_events_and_each_keeps_its_own_weight(weighted):
    def jet(particles):
        return {"pT": particles.sum(np.hypot(particles.px, particles.py) * (abs(particles.status) == 23)) / 2}

    def hard_jet(particles):
        return {"pT": (pt := jet(particles)["pT"])[pt > 70]}

    settings = HARD | {
        "HardQCD:gg2gg": True,
        "PhaseSpace:pTHatMin": 50,
        "PhaseSpace:bias2Selection": weighted,
    }
    settings |= {"25:m0": 0}
    every, kept = (generate(WithCut(Pythia(features, settings)), 100) for features in (jet, hard_jet))
    expected = every[every.values[:, 0] > 70]
    assert 0 < len(kept) < 100 and (kept.weights is not None) == weighted
    assert np.array_equal(kept.values, expected.values)
    assert np.array_equal(kept.event_weights, expected.event_weights)


def test_a_selection_may_keep_nothing_but_must_be_declared():
    def bottom(particles):
        return (found := quark(particles))[found == 5]

    assert not len(generate(ZDecays(bottom, HARD | {"23:onIfAny": [1]}, cut=True), 20))
    assert set(
        advopt.pseudo_data(ZDecays(bottom, HARD, cut=True), ALPHA, dict.fromkeys(ALPHA, 0.15), 200).flat.flat
    ) == {5}
    with pytest.raises(SimulatorError, match="selection cut"):
        advopt.pseudo_data(ZDecays(bottom, HARD), ALPHA, dict.fromkeys(ALPHA, 0.15), 200)
