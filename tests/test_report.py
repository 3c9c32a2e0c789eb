import shutil
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

import advopt
from advopt import Samples
from advopt.cli import main
from advopt.errors import InputError, StoreError
from advopt.report import figures
from advopt.report.comparison import Histogram, telling_comparisons
from advopt.report.record import Record
from advopt.result import format_value

MARKUP = '<script>alert(1)</script> "&amp; $\\x{$ {{7*7}}'
SPACE = {MARKUP: (-2, 2), "StringZ:aLund": (0.5, 2), "shape": advopt.Choice(["<b>flat", "$peaked$"])}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def page(directory):
    return Page((directory / "report.html").read_text(encoding="utf-8"))


def simulate(params, n, rng):
    if params[MARKUP] < -1:  # the first round is stratified, so some of its calls are certain to lie here
        raise RuntimeError("<i>overflow</i>")
    other = rng.random(n) if params["shape"] == "<b>flat" else rng.normal(size=n)
    return {MARKUP: rng.normal(params[MARKUP], params["StringZ:aLund"], n), "質量": other}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A finished run, and its report as it was after the second round."""
    directory, early = tmp_path_factory.mktemp("run"), []

    def look(step):
        if len(early) < 2:
            early.append(page(advopt.write_report(directory).parent))

    truth = {MARKUP: 0.5, "StringZ:aLund": 1, "shape": "$peaked$"}
    observed = simulate(truth, 500, np.random.default_rng(0))
    result = advopt.calibrate(simulate, observed, SPACE, budget=4000, directory=directory, observers=[look])
    return directory, result, early[-1]


def test_a_run_ends_with_a_page_that_states_its_result(run):
    directory, result, _ = run
    text = page(directory).text
    assert ("Valid." if result.valid else "Not valid.") in text
    expected = [format_value(result.params[MARKUP], result.errors[MARKUP]), f"p = {result.p_value:.2g}"]
    expected += [*result.flags, "<i>overflow</i>", "4,000 simulated events", "in the simulator", "質量"]
    assert [words for words in expected if words not in text] == []
    pictures = [attributes["alt"].split()[0] for tag, attributes in page(directory).tags if tag == "img"]
    assert pictures == ["Data"] * 2 + ["Profile"] * 3 + ["Convergence"] * 3 + ["Posterior"]


def test_names_stay_text_and_nothing_is_fetched(run):
    directory, result, _ = run
    for shown in (page(directory), Page(replace(result, flags=[MARKUP])._repr_html_())):
        assert MARKUP in shown.text
        assert not {"script", "i", "link"} & {tag for tag, _ in shown.tags}
        assert all(a.get("src", "data:").startswith("data:") and "href" not in a for _, a in shown.tags)


def test_a_run_in_progress_has_a_provisional_page(run):
    text = run[2].text
    assert "Unfinished." in text and "Convergence" in text and "Data and simulation" in text
    assert "Valid" not in text and "Fit test" not in text


def test_a_fixed_parameter_is_marked_and_has_no_convergence_plot(run, tmp_path):
    directory, result = shutil.copytree(run[0], tmp_path / "copy"), run[1]
    params, errors = result.params | {"held": 2.5}, result.errors | {"held": 0.0, "shape": 0.0}
    padded = {"covariance": np.pad(result.covariance, (0, 1))}
    replace(result, params=params, errors=errors, **padded).save(directory / "result.json")
    shown = page(advopt.write_report(directory).parent)
    assert "held2.5 (fixed)" in shown.text and shown.text.count("(fixed)") == 1
    pictures = [attributes["alt"] for tag, attributes in shown.tags if tag == "img"]
    assert "Convergence of shape" in pictures and "Convergence of held" not in pictures


def test_a_refit_shows_no_convergence_and_asks_for_no_larger_budget(run, tmp_path):
    observed = simulate(run[1].params, 500, np.random.default_rng(1))
    advopt.calibrate(simulate, observed, SPACE, budget=0, reuse=[run[0]], directory=tmp_path)
    text = page(tmp_path).text
    assert "Nothing was simulated." in text and "nearest to the fit" in text
    assert "Convergence" not in text and "twice the budget" not in text
    record = Record.read(tmp_path)
    assert len(record.latest) < len(record.first)


def test_the_command_exports_a_card_and_survives_a_half_written_line(run, tmp_path):
    directory = shutil.copytree(run[0], tmp_path / "copy")
    with (directory / "history.jsonl").open("a") as file:
        file.write('{"events": 41')
    main(["report", str(directory), "--card", str(tmp_path / "tune.cmnd")])
    lines = (tmp_path / "tune.cmnd").read_text().splitlines()
    assert [line for line in lines if line[0] != "!"] == [f"StringZ:aLund = {run[1].params['StringZ:aLund']}"]


def test_what_is_not_a_run_is_refused_and_never_unpickled(run, tmp_path):
    with pytest.raises(StoreError, match="holds no calibration"):
        advopt.write_report(tmp_path)
    directory = shutil.copytree(run[0], tmp_path / "copy")
    np.savez(directory / "observed.npz", values=np.array([{}]))
    with pytest.raises(StoreError, match="allow_pickle"):
        advopt.write_report(directory)


def test_pythia_reads_the_card_back(run, tmp_path):
    pythia8 = pytest.importorskip("pythia8mc")
    params = {"StringZ:aLund": 0.123456789, "HadronLevel:Decay": False, "Tune:ee": 3, "z": 0.5}
    result = replace(run[1], params=params, errors=dict.fromkeys(params, 0.01), flags=["a\nBeams:eCM = 1"])
    simulator = advopt.Pythia(advopt.spherical_detector, {"Beams:eCM": 91.2, "StringZ:aLund": 0.9})
    (tmp_path / "tune.cmnd").write_text(advopt.pythia_card(result, simulator))
    pythia = pythia8.Pythia("", False)
    assert pythia.readFile(str(tmp_path / "tune.cmnd"))
    assert (pythia.parm("StringZ:aLund"), pythia.parm("Beams:eCM")) == (0.123456789, 91.2)
    assert not pythia.flag("HadronLevel:Decay")
    with pytest.raises(InputError, match="is a Pythia setting"):
        advopt.pythia_card(replace(result, params={"z": 0.5}))


def test_a_histogram_has_weighted_shares_and_keeps_the_tails():
    histogram = Histogram.of(np.array([-9, 0.5, 1.5, 9]), np.array([1.0, 2, 2, -1]), np.array([0, 1, 2]))
    assert histogram.shares.tolist() == [0.75, 0.25]
    assert histogram.errors == pytest.approx([5**0.5 / 4] * 2)


def test_the_columns_shown_are_those_that_disagree_or_moved():
    observed, fitted, initial = np.random.default_rng(0).normal(size=(3, 2000, 30))
    observed[:, 17] *= 1.5
    initial[:, 4] += 1
    names = [column.name for column in telling_comparisons(*map(Samples, (observed, fitted, initial)))]
    assert (names[0], names[2], len(names)) == ("column 17", "column 4", 6)


def test_lists_are_shown_through_their_sums():
    events = Samples.of_lists([[1.0, 2.0], [], [3.0], [3.0]], columns=["E"])
    count, energy = telling_comparisons(events, events, events)
    assert (count.name, count.observed.shares.tolist()) == ("particles per event", [0.25, 0.5, 0.25])
    assert (energy.name, energy.observed.shares.tolist()) == ("sum of E", [0.25, 0.75])


def test_even_counts_get_one_bin_each():
    (column,) = telling_comparisons(*[Samples(np.arange(100) % 4 * 2)] * 3)
    assert column.edges.tolist() == [-1, 1, 3, 5, 7]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "make",
    [np.zeros, lambda n: np.arange(n) % 2, lambda n: np.full(n, 1e20), lambda n: np.ones((n, 8, 8))],
    ids=["constant", "binary", "huge", "image"],
)
def test_odd_columns_can_be_drawn(make):
    first = telling_comparisons(*[Samples(make(30))] * 3)[0]
    assert first.observed.shares.sum() == pytest.approx(1)
    assert figures.histograms(first).startswith("data:image/svg+xml")
