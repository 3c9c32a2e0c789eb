"""Sources of error that move bins together, against generalized least squares."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from chance import SIGMAS, assert_standard, flagged, generator

from advopt import Channel, Histogram, HistogramFile, Histograms, Process, Ragged, calibrate
from advopt.data.histograms.collection import across_channels
from advopt.data.readers.binned.correlations import correlation
from advopt.errors import InputError, StoreError
from advopt.simulation.fingerprint import fingerprint

FIXTURES = Path(__file__).parent / "fixtures" / "histograms"
BINS = 16
EDGES, FLAT = np.linspace(0, 1, BINS + 1), np.full(BINS, 0.5)
TILT = np.linspace(-1, 1, BINS) / np.linspace(-1, 1, BINS).std()
PER_EVENT = {"observable": "x", "normalization": "event", "density": False}
STAT, BOTH = 0.01 / BINS**0.5, np.hypot(0.01, 0.05) / BINS**0.5  # relative, on an average over the bins


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def hepdata(path, errors, values=FLAT, tables=1):
    """Errors are percentages, by label."""
    cells = [{"label": label, "symerror": f"{size}%"} for label, size in errors.items()]
    bins = [{"low": low, "high": high} for low, high in zip(EDGES.tolist(), EDGES[1:].tolist(), strict=False)]
    table = {
        "independent_variables": [{"header": {"name": "x"}, "values": bins}],
        "dependent_variables": [
            {"header": {"name": "y"}, "values": [{"value": v, "errors": cells} for v in values.tolist()]}
        ],
    }
    Path(path).write_text(yaml.safe_dump_all([table | {"name": f"T{n}"} for n in range(tables)]))
    return [PER_EVENT | {"path": path, "key": f"T{n}", "name": f"{path} {n}"} for n in range(tables)]


def read(errors, tables=1, **settings):
    return HistogramFile(tables=hepdata("t.yaml", errors, tables=tables), **settings).read()


def error(tables, pattern=1):
    """Of a parameter that changes the values by this fraction."""
    slopes = tables.values * pattern
    return (slopes @ np.linalg.solve(tables.covariance, slopes)) ** -0.5


def table(name="x", values=FLAT, **settings):
    return Histogram(name, EDGES, values, 0.01 * FLAT, **PER_EVENT | settings)


def showers(params, n, rng):
    sizes = rng.poisson(params["rate"], n)
    return {"x": Ragged(sizes, rng.random(sizes.sum()))}


@pytest.mark.parametrize(
    ("kind", "labels"),
    [
        ("none", ["stat", "Stat.", "Statistical uncertainty", "sys,uncorr", "sys,MC-stat", "stat+sys"]),
        ("full", ["sys,lumi", "Lumi.", "sysLumi", "sys,uncertainty on integrated luminosity"]),
        ("table", ["sys,corr", "correlated syst", "sys,Overall normalisation error"]),
        (
            "open",
            ["sys", "JES", "Wjets_Norm", "JET_TotalStat", "sys,Radiative corrections", "not correlated"],
        ),
    ],
)
def test_what_labels_say(kind, labels):
    assert [correlation(label) for label in labels] == [kind] * len(labels)


@pytest.mark.parametrize(
    ("errors", "settings", "normalization", "shape"),
    [
        ({"stat": 1, "sys,lumi": 5}, None, np.hypot(STAT, 0.05), STAT),
        ({"stat": 1, "sys,uncor": 5}, None, BOTH, BOTH),
        ({"stat": 1, "sys": 5}, None, np.hypot(STAT, 0.05), BOTH),
        ({"stat": 1, "sys": 5}, {"sys": "none"}, BOTH, BOTH),
        ({"stat": 1, "sys": 5}, {"syst.": "full"}, np.hypot(STAT, 0.05), STAT),
        ({"stat": 1, "lumi": 5, "total": 26**0.5}, None, np.hypot(STAT, 0.05), STAT),
        ({"stat": 1, "total": 26**0.5}, None, np.hypot(STAT, 0.05), BOTH),
        ({"stat": 1, "JES": 3, "JER": 4, "Total syst.": 5}, None, np.hypot(STAT, 0.05), BOTH),
        ({"total": 26**0.5}, None, BOTH, BOTH),
        ({"lumi": 5}, None, 0.05, 0.05 / BINS**0.5),
    ],
)
def test_an_open_source_understates_neither_a_normalization_nor_a_shape(
    errors, settings, normalization, shape
):
    tables = read(errors, correlations=settings)
    assert (error(tables), error(tables, TILT)) == pytest.approx((normalization, shape))


def test_a_source_moves_the_tables_of_one_record_together_and_leaves_that_open_for_others():
    errors, ratio = {"stat": 1, "lumi": 5}, np.repeat([1, -1], BINS)
    files = [*hepdata("a.yaml", errors), *hepdata("b.yaml", errors)]
    together = np.hypot(STAT / 2**0.5, 0.05), STAT / 2**0.5
    unknown = together[0], np.hypot(STAT, 0.05) / 2**0.5
    for tables, expected in [
        (read(errors, 2), together),
        (read({"stat": 1}, 2, systematics={"lumi": "5%"}), together),
        (Histograms([table(name, systematics={"lumi": 0.05}) for name in "ab"]), together),
        (HistogramFile(tables=files, correlations={"lumi": "full"}).read(), together),
        (HistogramFile(tables=files).read(), unknown),
        (read(errors, 2, correlations={"lumi": "table"}), unknown),
    ]:
        assert (error(tables), error(tables, ratio)) == pytest.approx(expected)
    apart = Histograms([table(name, systematics={name: 0.05}) for name in "ab"])
    assert error(apart) == pytest.approx(unknown[1])


def test_channels_that_share_a_source_do_not_average_it_away():
    channels = across_channels([read({"stat": 1, "lumi": 5}), Histograms(table(systematics={"lumi": 0.05}))])
    assert sum(error(own) ** -2 for own in channels) ** -0.5 == pytest.approx(np.hypot(STAT / 2**0.5, 0.05))


def test_yoda_and_csv_labels_and_signed_shifts():
    rows = "nan 0 0 0 0\n4 -.1 .1 -.2 .2\n2 -.1 .1 .3 -.3\nnan 0 0 0 0"
    head = 'Edges(A1): [0, 1, 2]\nErrorLabels: ["stat", "sys,corr"]'
    Path("t.yoda").write_text(
        f"BEGIN YODA_ESTIMATE1D_V3 /REF/A/t\n---\n{head}\n{rows}\nEND YODA_ESTIMATE1D_V3"
    )
    head = 'x,x LOW ,x HIGH,y,stat + ,stat -,"sys,corr +","sys,corr -"'
    Path("t.csv").write_text(f"#: name: T\n{head}\n1.5,1,2,2,.1,-.1,-.3,.3\n.5,0,1,4,.1,-.1,.2,-.2\n")
    for path in ("t.yoda", "t.csv"):
        expected = 0.01 * np.eye(2) + np.outer([0.2, -0.3], [0.2, -0.3])
        assert HistogramFile(path, [{}]).read().covariance == pytest.approx(expected)


@pytest.mark.parametrize("joint", [False, True])
def test_a_covariance_gains_only_the_sources_that_it_lacks(joint):
    stat = (0.01 * 0.5) ** 2 * np.eye(BINS)
    for matrix in (stat, stat + (0.05 * 0.5) ** 2):
        np.savetxt("c.txt", matrix)
        (own,), covariance = hepdata("t.yaml", {"stat": 1, "lumi": 5}), {"covariance": {"path": "c.txt"}}
        tables = (
            HistogramFile(tables=[own], **covariance) if joint else HistogramFile(tables=[own | covariance])
        ).read()
        tables.save(Path("saved.json"))
        for read in (tables, Histograms.restore(json.loads(Path("saved.json").read_text()))):
            assert (error(read), error(read, TILT)) == pytest.approx((np.hypot(STAT, 0.05), STAT))


@pytest.mark.parametrize("sizes", [lambda v: 0.2 * v, lambda v: 0.2 * FLAT], ids=["factor", "offset"])
def test_a_large_source_does_not_bias_a_fit(sizes):
    """Taken of the data, a 20% factor would pull this one down by 40%."""
    rng, pulls = generator(0), []
    for _ in range(30):
        values = rng.normal(FLAT, 0.01 * FLAT)
        covariance = Histograms(table(values=values, systematics={"a": sizes(values)})).covariance_at(
            FLAT, FLAT
        )
        scores = np.linalg.solve(covariance, FLAT)
        pulls.append((scores @ values / (scores @ FLAT) - 1) / STAT)
    assert_standard(pulls)


def test_a_shape_ignores_a_normalization_but_not_a_tilt():
    def chi2(**sources):
        tables = Histograms(table("x", FLAT * (1 + 0.05 * TILT), normalization="area", systematics=sources))
        return tables.compare(FLAT, np.zeros((BINS, BINS))).chi2

    assert chi2(lumi=0.3) == pytest.approx(chi2())
    assert chi2() == pytest.approx((0.05 / STAT) ** 2 / (1 + 0.05**2))  # the area's error moves the tilt too
    assert chi2(tilt=0.05 * TILT * FLAT * (1 + 0.05 * TILT)) == pytest.approx(1, abs=0.05)


@pytest.mark.usually
def test_a_fit_has_the_error_of_the_luminosity():
    values = generator(1).normal(FLAT, 0.01 * FLAT)
    tables = HistogramFile(tables=hepdata("t.yaml", {"stat": 1, "sys,lumi": 10}, values)).read()
    result = calibrate(showers, tables, {"rate": (3, 14)}, budget=10_000)
    assert result.valid and result.errors["rate"] == pytest.approx(0.8, rel=0.15)
    assert abs(result.params["rate"] - 8) < SIGMAS * 0.05  # the source's own shift is 0 in these data


@pytest.mark.usually
def test_counts_in_a_channel_have_it_too_and_errors_that_hide_it_are_flagged():
    process = Process(np.linspace(0, 1, 16_000, endpoint=False), rate=lambda p: BINS * p["n"])
    counts, space = np.full(BINS, 10_000), {"n": (5000, 15_000)}
    moved = Histogram("x", EDGES, counts, normalization="absolute", systematics={"lumi": 0.05})
    result = calibrate(channels=[Channel("c", process, moved)], space=space, budget=0)
    assert result.errors["n"] == pytest.approx(500, rel=0.15)
    hidden = Histogram("x", EDGES, counts, 0.05 * counts, normalization="absolute", density=False)
    result = calibrate(channels=[Channel("c", process, hidden)], space=space, budget=0)
    assert flagged(result, "chi-squared is too small")


@pytest.mark.usually
def test_two_channels_share_a_luminosity():
    def channel(name, start):
        process = Process({"x": np.linspace(start, 1, 16_000, endpoint=False)}, rate=lambda p: p["n"])
        return Channel(name, process, table(normalization="absolute", systematics={"lumi": 0.05}))

    result = calibrate(channels=[channel("a", 0), channel("b", 1e-6)], space={"n": (4, 12)}, budget=0)
    assert result.errors["n"] == pytest.approx(0.4, rel=0.15)


@pytest.mark.usually
def test_a_simulator_of_tables_has_the_error_of_the_luminosity():
    def filled(params, n, rng):
        counts = rng.poisson(n * params["rate"] / BINS, BINS)
        return Histograms(Histogram("x", EDGES, counts / n, counts**0.5 / n))

    values = generator(2).normal(FLAT, 0.01 * FLAT)
    tables = Histograms(Histogram("x", EDGES, values, 0.01 * FLAT, systematics={"lumi": 0.1}))
    result = calibrate(filled, tables, {"rate": (3, 14)}, budget=20_000)
    assert result.valid and result.errors["rate"] == pytest.approx(0.8, rel=0.15)


def test_a_run_of_format_2_continues_and_one_of_format_3_keeps_its_correlations():
    """The digest and the first file are those of the version that took every source as independent."""
    tables = read({"stat": 1, "sys": 2, "lumi": 5})
    assert fingerprint(tables) == "c0d673dd64e2ad8c60181790089d121326cbc2ca250901ae984c39dd166147bb"
    (path := Path("histograms.json")).write_bytes((FIXTURES / "labelled-format-2.json").read_bytes())
    tables.save(path, continued=True)
    tables.save(path, continued=True)
    with pytest.raises(StoreError, match="other correlations"):
        read({"stat": 1, "sys": 2, "lumi": 5}, correlations={"sys": "none"}).save(path, continued=True)
    assert fingerprint(read({"stat": 1, "sys": 2, "lumi": 5}, systematics={"a": 0.1})) != fingerprint(tables)


def test_tables_of_format_3_are_restored():
    stored = json.loads((FIXTURES / "format-3.json").read_text())
    tables = Histograms.restore(stored)
    assert tables.covariance[0, [1, -1]] == pytest.approx([0.025**2 + 0.05**2, 0.05 * 0.2])
    assert tables.tables[1].filling.arguments() == {"averaged": "y", "entry_weight": "w", "where": "y > 0"}
    tables.save(Path("again.json"))
    assert json.loads(Path("again.json").read_text()) == stored


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"systematics": {"lumi": 5}}, "a fraction such as 0.05"),
        ({"systematics": {"lumi": [1, 2]}}, "one per bin"),
        ({"systematics": {"lumi": "large"}}, "lumi"),
        ({"systematics": 0.05}, "dicts"),
        ({"systematics": {"lumi": 0.1, "Luminosity": 0.1}}, "rename one"),
        ({"correlations": {"JES": "full"}}, r"\['stat', 'lumi'\]"),
        ({"correlations": {"lumi": True}}, "'full', 'table'"),
    ],
)
def test_mistakes_are_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        read({"stat": 1, "lumi": 5}, **settings)
