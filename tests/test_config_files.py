import pytest
import yaml
from chance import HIGHEST, LOWEST
from hypothesis import given
from hypothesis import strategies as st

from advopt import calibrate
from advopt.cli.calibrate import calibration_parser, prepared
from advopt.cli.config import load
from advopt.cli.parsing import parse
from advopt.errors import InputError

CONFIG = """
simulator: advopt.problems.toys.xor
observed: {path: data.csv, columns: [x]}
space:
  angle: {low: 0.001, high: 1, log: true}
budget: 100000
"""


def parsed(tmp_path, content):
    (tmp_path / "run.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return parse(calibration_parser("calibrate"), ["--config", str(tmp_path / "run.yaml")])[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[1e-3, 1E5, -.5, 010, 1_000, 1:30]", [0.001, 1e5, -0.5, 10, 1000, "1:30"]),
        ("{on: on, 23: 2024-01-02}", {"on": True, "23": "2024-01-02"}),
        ("choice: [on, off]", {"choice": [True, False]}),
        ("choice: [no, se]", {"choice": ["no", "se"]}),
        ("columns: [no, 2]", {"columns": ["no", 2]}),
        ("command: [run, 007, 1e5, yes]", {"command": ["run", "007", "1e5", "yes"]}),
        ("{a: &a {x: 1}, b: {<<: *a, y: 2}}", {"a": {"x": 1}, "b": {"x": 1, "y": 2}}),
    ],
)
def test_values_mean_what_was_typed(text, expected):
    assert load(text) == expected


@given(st.floats(allow_nan=False) | st.integers())
def test_a_dumped_number_comes_back(number):
    assert load(yaml.safe_dump([number])) == [number]


def test_a_config_as_windows_saves_it(tmp_path):
    typed = CONFIG.replace("0.001", "1e-3").replace("100000", "1e5").replace("true", "on")
    assert parsed(tmp_path, "\ufeff" + typed.replace("\n", "\r\n")) == parsed(tmp_path, CONFIG)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("budget", "bugdet", "did you mean 'budget'"),
        ("columns", "colums", "did you mean 'observed.columns'"),
        ("budget:", "where: x > 0\nbudget:", "did you mean 'observed.where'"),
        ("100000", "100,000", "budget cannot be '100,000'"),
        ("true", "flase", "line 5: log is true or false"),
        ("budget:", "directory:\nbudget:", "line 6: 'directory' has no value"),
        ("high: 1", "high: 1, low: 0", "line 5: 'low' is given twice"),
        ("[x]", "[{{n}: 1}]", "in quotes"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause):
        parsed(tmp_path, CONFIG.replace(old, new))


def test_a_config_in_another_encoding_is_refused(tmp_path):
    with pytest.raises(InputError, match="UTF-8"):
        parsed(tmp_path, CONFIG.encode("utf-16"))


@pytest.fixture
def fit(real_data, configs):
    def run(config, file):
        arguments = [
            "-c",
            str(configs / config),
            "--observed.path",
            str(real_data / file),
            "--directory=null",
        ]
        return vars(calibrate(**prepared(*parse(calibration_parser("calibrate"), arguments))))

    return run


def test_the_root_file_gives_the_exact_fit(fit):
    pytest.importorskip("uproot")
    result = fit("root_dimuon.yaml", "uproot-Zmumu.root")
    exact = {"peak": (90.79, 0.14), "resolution": (1.44, 0.20), "background": (0.063, 0.029)}
    for name, (value, error) in exact.items():
        assert abs(result["params"][name] - value) < error
        assert 0.7 < result["errors"][name] / error < 1.5


def test_a_frequency_table_counts_as_all_its_families(fit):
    result = fit("saxony.yaml", "Saxony.csv")
    assert result["params"] == pytest.approx({"p": 0.5192, "correlation": 0.0150}, abs=0.0018)
    assert LOWEST < result["errors"]["p"] / 0.0018 < HIGHEST and result["valid"]


def test_a_table_with_text_and_row_names(fit):
    result = fit("horse_kicks.yaml", "VonBort.csv")
    assert result["params"]["rate"] == pytest.approx(0.7, abs=0.03)
    assert result["errors"]["rate"] == pytest.approx(0.05, rel=0.25)
