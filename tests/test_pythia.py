import sys
from itertools import product

import numpy as np
import pytest
from chance import SIGMAS

import advopt
from advopt import Choice, Integer, Particles, Pythia, spherical_detector, tune_observables
from advopt.errors import InputError, MissingExtraError
from advopt.problems.z_decays import SETTINGS, ZDecays
from advopt.simulation.pythia import event_shapes
from advopt.space import Space

pythia8mc = pytest.importorskip("pythia8mc")
ALPHA = "TimeShower:alphaSvalue"


def generate(simulator, params=None, n=50, seed=0):
    return simulator(params or {}, n, np.random.default_rng(seed))


def test_event_shapes_agree_with_pythias_own():
    count, pythia = 400, ZDecays()._start({}, seed=7)
    thrust, quadratic, linear = pythia8mc.Thrust(), pythia8mc.Sphericity(), pythia8mc.Sphericity(1.0)
    expected = []
    for _ in range(count):
        assert pythia.next() and all(tool.analyze(pythia.event) for tool in (thrust, quadratic, linear))
        a, b, c = (linear.eigenValue(i) for i in (1, 2, 3))
        axis = thrust.eventAxis(1)
        momenta = np.array([[p.px(), p.py(), p.pz()] for p in pythia.event if p.isFinal() and p.isVisible()])
        direction = np.array([axis.px(), axis.py(), axis.pz()])
        across = np.linalg.norm(np.cross(momenta, direction), axis=1) / (
            2 * np.linalg.norm(momenta, axis=1).sum()
        )
        sides = np.bincount(momenta @ direction > 0, across)
        shapes = quadratic.sphericity(), quadratic.aplanarity(), 3 * (a * b + b * c + c * a), 27 * a * b * c
        expected.append([*shapes, thrust.thrust(), sides.max(), sides.sum()])

    pythia = ZDecays()._start({}, seed=7)
    particles = Particles.from_batch(pythia.nextBatch(count, 2.0), pythia.particleData)
    visible = particles[particles.final & particles.visible]
    momenta = visible.padded(visible.momenta)
    value, axis = event_shapes.thrust(momenta)
    ours = [
        *event_shapes.sphericity(momenta),
        *event_shapes.c_and_d(momenta),
        value,
        *event_shapes.broadenings(momenta, axis),
    ]
    misses = np.abs(np.array(ours).T - expected)
    assert misses[:, :4].max() < 1e-6
    assert misses[:, 4].max() < 1e-3
    assert (misses[:, 4:].max(axis=1) < 1e-6).mean() > 0.98


def test_thrust_equals_a_search_over_all_hemispheres_however_events_are_padded():
    rng = np.random.default_rng(0)
    momenta = rng.normal(size=(400, 9, 3)) * [1, 1, 4] * (rng.random((400, 9, 1)) < rng.random((400, 1, 1)))
    sums = np.array([*product((1, -1), repeat=9)]) @ momenta
    total = np.linalg.norm(momenta, axis=2).sum(axis=1)
    assert not total.all()  # some events are empty
    value, axis = event_shapes.thrust(momenta)
    assert value * total == pytest.approx(np.linalg.norm(sums, axis=2).max(axis=1))
    assert value * total == pytest.approx(np.abs(momenta @ axis[:, :, None]).sum(axis=(1, 2)))


def test_tune_observables_have_their_known_lep_values():
    events = generate(ZDecays(), n=2500)
    mean = dict(zip(events.columns, events.values.mean(axis=0), strict=True))
    assert mean["charged multiplicity"] == pytest.approx(20.9, rel=0.04)
    assert mean["b tag"] == pytest.approx(0.216, abs=0.025)
    assert mean["1 - thrust"] == pytest.approx(0.067, abs=0.005)
    assert mean["sum of x(B)"] / (2 * mean["b tag"]) == pytest.approx(0.70, abs=0.04)
    assert sum(value for name, value in mean.items() if name.startswith("ln")) == pytest.approx(
        mean["charged multiplicity"], rel=0.03
    )


def test_the_seed_and_the_fitted_value_both_reach_pythia():
    def multiplicity(alpha, seed):
        events = generate(ZDecays(), {ALPHA: alpha}, 200, seed)
        return events.values[:, events.columns.index("charged multiplicity")].mean()

    assert multiplicity(0.1, 0) == multiplicity(0.1, 0) != multiplicity(0.1, 1)
    assert multiplicity(0.2, 0) > multiplicity(0.1, 0) + 5


def test_a_card_equals_settings_and_a_tune_does_not_overwrite_them(tmp_path):
    lines = ["! a comment", f"{ALPHA} 0.1   ! before the tune", "/*", "No:such = 1", "*/"]
    lines += [f"{name} = {value}" for name, value in SETTINGS.items()]
    (tmp_path / "z.cmnd").write_text("\r\n".join(lines), encoding="utf-8-sig")
    from_card = generate(Pythia(tune_observables, card=tmp_path / "z.cmnd"))
    assert np.array_equal(from_card.values, generate(ZDecays(), {ALPHA: 0.1}).values)


def test_skipping_the_higgs_widths_leaves_z_events_unchanged():
    plain = Pythia(tune_observables, {name: value for name, value in SETTINGS.items() if name != "25:m0"})
    assert np.array_equal(generate(plain).values, generate(ZDecays()).values)


def test_event_weights_are_passed_on():
    settings = {
        "HardQCD:all": True,
        "PhaseSpace:pTHatMin": 50,
        "PhaseSpace:bias2Selection": True,
        "PartonLevel:all": False,
    }
    assert np.ptp(generate(Pythia(lambda particles: particles.sum(), settings), n=5).weights) > 0


def test_the_detector_records_a_particle_where_it_leaves_the_sphere():
    one = np.ones(1)
    photon = Particles(
        1, np.zeros(1, int), 22 * one, one, 0 * one, 3 * one, 0 * one, 3 * one, 0 * one, 0 * one, one > 0
    )
    image = spherical_detector(photon, x=0.5, z=0.5)[0]  # it leaves at (0.5, 0.707, 0.5)
    row, column = int((np.arctanh(0.5) + 5) * 3.2), int((np.arctan2(0.5**0.5, 0.5) / np.pi + 1) * 16)
    assert image[row, column] == image.sum() == pytest.approx(np.log(4))
    assert not spherical_detector(photon, x=1, z=1).any()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"TimeShower:alphaSvalu": 0.1}, "did you mean 'TimeShower:alphaSvalue'"),
        ({"StringZ:aLund": "0,5"}, "takes a number"),
        ({"23:m0": "91,2"}, "takes a number"),
        ({"PDF:lepton": "ture"}, "switch"),
        ({"TimeShower:alphaSorder": 1.5}, "whole number"),
        ({"23:mass": 91}, "refuses"),
    ],
)
def test_settings_that_pythia_would_misread_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        ZDecays(settings=settings)


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        ({ALPHA: (0.01, 0.2)}, "allows 0.06 to 0.25"),
        ({"TimeShower:alphas": (0.1, 0.2)}, "no setting"),
        ({"TimeShower:alphaSorder": (0, 2)}, "Integer or a Choice"),
        ({"TimeShower:alphaSorder": Integer(0, 9)}, "allows"),
        ({"TimeShower:alphaSuseCMW": Choice([True, "maybe"])}, "switch"),
    ],
)
def test_a_bad_space_is_refused_before_any_event(space, cause):
    batches = []
    with pytest.raises(InputError, match=cause):
        advopt.calibrate(
            ZDecays(lambda particles: batches.append(particles)), np.zeros(50), space, budget=5000
        )
    assert not batches


def test_settings_with_no_process_are_refused():
    with pytest.raises(InputError, match="cannot start"):
        ZDecays(settings={"WeakSingleBoson:ffbar2gmZ": False}).check_space(Space({ALPHA: (0.1, 0.2)}))


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "awkward", None)
    with pytest.raises(MissingExtraError, match=r"pip install '.\[pythia\]'"):
        ZDecays()


def test_alpha_s_is_recovered():
    simulator, space = ZDecays(), {ALPHA: (0.06, 0.25)}
    observed = advopt.pseudo_data(simulator, space, {ALPHA: 0.15}, 4000)
    result = advopt.calibrate(simulator, observed, space, budget=4000, workers=2)
    assert result.valid
    assert abs(result.params[ALPHA] - 0.15) < SIGMAS * result.errors[ALPHA]
    assert result.errors[ALPHA] < 0.002


JETS = {"Beams:eCM": 1000, "HardQCD:all": True, "PhaseSpace:pTHatMin": 50, "HadronLevel:all": False}
JETS |= {f"PartonLevel:{step}": False for step in ("ISR", "FSR", "MPI")}
BIASED = {"PhaseSpace:bias2Selection": True, "PhaseSpace:bias2SelectionPow": 2}


def sigma_gen(settings, params):
    """Pythia's own cross section in pb, to better than 0.5%."""
    pythia = Pythia(hard_pt, settings | {"PartonLevel:all": False})._start(params, seed=3)
    for _ in range(20_000):
        pythia.next()
    return 1e9 * pythia.infoPython().sigmaGen()


def hard_pt(particles):
    final = particles[abs(particles.status) == 23]
    return final.sum(np.hypot(final.px, final.py)) / 2


@pytest.mark.parametrize(("unit", "per_pb", "mass"), [("pb", 1, 91.2), ("nb", 1e-3, 89.0)])
def test_the_mean_weight_of_a_small_call_is_the_cross_section(unit, per_pb, mass):
    settings = dict(SETTINGS) | {"HadronLevel:all": False}
    events = generate(Pythia(hard_pt, settings, cross_section=unit), {"23:m0": mass}, n=5)
    expected = sigma_gen(settings, {"23:m0": mass})
    assert events.weights.mean() == pytest.approx(per_pb * expected, rel=SIGMAS * 0.015)


@pytest.mark.parametrize("bias", [{}, BIASED])
def test_weights_give_the_cross_section_after_a_cut(bias):
    simulator = Pythia(lambda p: (pt := hard_pt(p))[pt > 65], JETS | bias, cut=True, cross_section="pb")
    weights = generate(simulator, n=1500).weights
    error = np.hypot(np.linalg.norm(weights), 0.01 * weights.sum())
    assert abs(weights.sum() - 1500 * sigma_gen(JETS | {"PhaseSpace:pTHatMin": 65}, {})) < SIGMAS * error


def test_a_cross_section_needs_a_known_unit():
    with pytest.raises(InputError, match="is a unit"):
        Pythia(hard_pt, JETS, cross_section="barn")
