"""The pipes and checks around Rivet, with a small stand-in for it. test_rivet.py runs the real one."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import advopt
from advopt.cli import main
from advopt.cli.config import load
from advopt.errors import InputError, MissingExtraError
from advopt.simulation.calling import call
from advopt.simulation.rivet import installation
from advopt.simulation.rivet.adapter import Rivet

RIVET = """
import os, sys
if "--version" in sys.argv:
    sys.exit(print("rivet v4.1.4"))
if "--list-analyses" in sys.argv:
    sys.exit(print("TOY_2020_I1\\nTOY_2021_I2\\nPICKY\\nCRASH"))
with open(os.environ["PIDS"], "a") as pids:
    print(os.getpid(), file=pids)
if "--analysis=CRASH" in sys.argv:
    sys.exit("out of luck")
if "--analysis=PICKY" in sys.argv:
    print("WARN  Analysis 'PICKY' is incompatible with the provided beams: removing")
weights = [float(line.split()[1]) for line in open(sys.argv[-1]) if line.startswith("W ")]
with open("rivet.yoda", "w") as file:
    print(f"BEGIN YODA_COUNTER_V3 /RAW/_EVTCOUNT\\n---\\n1 1 {len(weights)}\\nEND YODA_COUNTER_V3", file=file)
    print("BEGIN YODA_SCATTER2D_V2 /TOY_2020_I1/d01-x01-y01\\n---", file=file)
    print(f"0.5 0.5 0.5 {sum(weights)} 0.1 0.1\\nEND YODA_SCATTER2D_V2", file=file)
"""
GENERATOR = """
import gzip, os, sys, time
mode, weight, n, seed, output = sys.argv[1:]
with open(os.environ["PIDS"], "a") as pids:
    print(os.getpid(), file=pids)
if mode == "silent":
    sys.exit()
if mode == "fails":
    sys.exit("no such tune")
with (gzip.open if output.endswith(".gz") else open)("part" if mode == "renames" else output, "wt") as file:
    file.write(f"W {weight}\\n" * (int(n) - (mode == "short")))
    file.flush()
    time.sleep(60 * (mode == "hangs"))
if mode == "renames":
    os.replace("part", output)
"""
TABLE = "BEGIN YODA_SCATTER2D_V2 /REF/{}\n---\n0.5 0.5 0.5 3 0.1 0.1\nEND YODA_SCATTER2D_V2\n"


@pytest.fixture(autouse=True)
def stand_in(tmp_path, monkeypatch):
    """On PATH. Afterwards, no process and no file of a call may be left."""
    for folder in ("bin", "share/Rivet", "temporary"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "bin/rivet").write_text(f"#!{sys.executable} -IS\n{RIVET}")
    (tmp_path / "bin/rivet").chmod(0o755)
    (tmp_path / "generator.py").write_text(GENERATOR)
    for analysis in ("TOY_2020_I1", "TOY_2021_I2"):
        tables = (TABLE.format(f"{analysis}/d0{number}-x01-y01") for number in (1, 2, 3))
        (tmp_path / f"share/Rivet/{analysis}.yoda").write_text("".join(tables))
    (tmp_path / "share/Rivet/TOY_2020_I1.info").write_text("Name: TOY_2020_I1\nSpiresID: 77\n")
    (tmp_path / "pids").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("PIDS", str(tmp_path / "pids"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    yield
    assert not list((tmp_path / "temporary").iterdir())
    for pid in (tmp_path / "pids").read_text().split():
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


def generator(mode="plain", output="events.hepmc", **options):
    command = [sys.executable, "-IS", "generator.py", mode, "{w}", "{n}", "{seed}", "{output}"]
    return advopt.Program(command, output, **options)


@pytest.mark.parametrize(
    ("mode", "output"), [("plain", "events.hepmc"), ("plain", "events.hepmc.gz"), ("renames", "events.hepmc")]
)
def test_a_programs_events_arrive(mode, output):
    rivet = Rivet(generator(mode, output), ["TOY_2020_I1"])
    (table,) = rivet({"w": 0.25}, 50_001, np.random.default_rng(0)).tables  # more than a pipe holds
    assert (table.name, table.values.tolist()) == ("/TOY_2020_I1/d01-x01-y01", [12_500.25])


@pytest.mark.parametrize(
    ("mode", "analysis", "cause"),
    [
        ("silent", "TOY_2020_I1", "wrote nothing to events.hepmc"),
        ("fails", "TOY_2020_I1", "the program exited with status 1"),
        ("short", "TOY_2020_I1", "Rivet counted 49999 events and not 50000"),
        ("hangs", "TOY_2020_I1", "no answer within 0.3 s"),
        ("plain", "CRASH", "Rivet exited with status 1: out of luck"),
        ("plain", "PICKY", "PICKY does not take the generator's beams"),
    ],
)
def test_a_failure_on_either_side_is_named(mode, analysis, cause):
    rivet = Rivet(generator(mode, timeout=0.3 if mode == "hangs" else None), [analysis])
    assert cause in call(rivet, {"w": 1.5}, 50_000, 0).cause


def test_a_program_with_a_cut_may_write_fewer():
    rivet = Rivet(generator("short", cut=True), ["TOY_2020_I1"])
    assert rivet({"w": 0.5}, 10, np.random.default_rng(0)).values.tolist() == [4.5]


@pytest.mark.parametrize(
    ("analyses", "cause"),
    [
        (["TOY_2020_I11"], "did you mean 'TOY_2020_I1'"),
        (["TOY_2020_S77"], "since Rivet 4 it is called 'TOY_2020_I1'"),
        (["MINE"], "set RIVET_ANALYSIS_PATH"),
        (["--help"], "is not an analysis"),
        (["PICKY,CRASH"], "is not an analysis"),
        (["PICKY", "PICKY"], "listed twice"),
        ([], "at least one"),
    ],
)
def test_wrong_analyses_are_refused_at_once(analyses, cause):
    with pytest.raises(InputError, match=cause):
        Rivet(generator(), analyses)


def test_other_wrong_arguments():
    with pytest.raises(InputError, match="a Pythia, or a Program"):
        Rivet(print, ["PICKY"])
    with pytest.raises(InputError, match="'nowhere/rivet' was not found"):
        Rivet(generator(), ["PICKY"], program="nowhere/rivet")
    with pytest.raises(InputError, match=r"never told \{x\}"):
        Rivet(generator(), ["PICKY"]).check_space(advopt.Space({"w": (0, 1), "x": (0, 1)}))


@pytest.mark.parametrize("fault", ["missing", "old", "broken"])
def test_without_a_working_rivet_the_error_says_how_to_get_one(fault, monkeypatch):
    monkeypatch.setattr(installation, "CHECKOUT", Path("nowhere/bin/rivet"))
    program = Path("bin/rivet")
    program.write_text(program.read_text().replace("v4.1.4", "v3.1.11" if fault == "old" else '"'))
    if fault == "missing":
        program.unlink()
    with pytest.raises(MissingExtraError, match="make rivet"):
        Rivet(generator(), ["PICKY"])


def test_reference_data_are_chosen_by_path():
    rivet = Rivet(generator(), ["TOY_2020_I1:MODE=A", "TOY_2021_I2", "PICKY"])
    assert len(rivet.reference().tables) == 6
    tables = rivet.reference(
        ["TOY_2021_I2", "TOY_2020*/d0[12]-*", {"key": "*I2/d03*", "weight": 0}], theory=0.1
    )
    assert [(table.name[-14:-8], table.weight) for table in tables.tables] == [
        *[("I2/d01", 1), ("I2/d02", 1), ("I2/d03", 0)],
        *[("I1/d01", 1), ("I1/d02", 1)],
    ]
    assert tables.theory == 0.1
    Path("own.yoda").write_text(TABLE.format("TOY_2020_I1/d09-x01-y01"))
    assert len(rivet.reference(["TOY_2021_I2", {"key": "d09-x01-y01", "path": "own.yoda"}]).tables) == 4
    with pytest.raises(InputError, match="several analyses have a table 'd01-x01-y01'"):
        rivet.reference(["d01-x01-y01"])
    with pytest.raises(InputError, match="no table 'd04-x01-y01'"):
        rivet.reference(["d04-x01-y01"])
    with pytest.raises(InputError, match="no reference data"):
        Rivet(generator(), ["PICKY"]).reference()


@pytest.mark.parametrize("installed", [True, False])
def test_the_starter_names_rivets_data(installed, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(installation, "CHECKOUT", Path("nowhere/bin/rivet"))
    if not installed:
        Path("bin/rivet").unlink()
    main(["init", "new", "--kind", "rivet"])
    path = Path(load(Path("new/run.yaml").read_text())["observed"]["path"])
    assert path.parts[-3:] == ("share", "Rivet", "ALEPH_1996_I428072.yoda.gz")
    assert path.is_relative_to(tmp_path) == installed != ("make rivet" in capsys.readouterr().out)


def test_a_config_needs_no_path_for_reference_data():
    from advopt.cli.channels import ChannelReader
    from advopt.cli.observed import Measured

    observed = {"tables": [{"key": "d0[12]-*"}], "theory": 0.1}
    assert len(Measured(**observed).data(Rivet(generator(), ["TOY_2020_I1"])).tables) == 2
    program = {"class_path": "advopt.Program", "init_args": {"command": generator().command}}
    source = {"class_path": "advopt.Rivet", "init_args": {"generator": program, "analyses": ["TOY_2020_I1"]}}
    entry = {"name": "toy", "processes": [{"source": source}], "observed": observed}
    (channel,) = ChannelReader(advopt.Space({"w": (0, 1)})).read([entry])
    assert (len(channel.observed.tables), channel.observed.theory) == (2, 0.1)
