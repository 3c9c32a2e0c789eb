import sys

import numpy as np
import pandas as pd
import pytest

from advopt import EventFile, Samples
from advopt.errors import InputError, MissingExtraError

COLUMNS = {
    "run": np.array([7, 7, 8]),
    "kind": np.array(["GG", "GT", "GG"]),
    "Mass": np.array([91.25, 88.0, 90.5], np.float32),
    "w": np.array([0.5, 1.0, -2.0]),
}
JETS = [[1.0, 2.0], [], [3.0]]


def structured():
    return np.rec.fromarrays(
        [c.astype("S") if c.dtype.kind == "U" else c for c in COLUMNS.values()], names=[*COLUMNS]
    )


def write(path, form):
    if form == "fields.npy":
        np.save(path, structured())
    elif form == "arrays.npz":
        np.savez(path, **COLUMNS)
    elif form == "table.parquet":
        pytest.importorskip("pyarrow")
        pd.DataFrame({**COLUMNS, "jets": JETS}).astype({"kind": "category"}).to_parquet(path)
    elif form.endswith(".h5"):
        h5py = pytest.importorskip("h5py")
        with h5py.File(path, "w") as file:
            if form == "compound.h5":
                file["events"] = structured()
                return
            for name in COLUMNS:
                file[f"run/events/{name}"] = structured()[name]
            file.create_dataset("run/events/jets", (3,), h5py.vlen_dtype(float))[:] = [
                np.array(j) for j in JETS
            ]
    else:
        uproot, awkward = pytest.importorskip("uproot"), pytest.importorskip("awkward")
        data = {**COLUMNS, "kind": awkward.Array(COLUMNS["kind"].tolist()), "jets": awkward.Array(JETS)}
        with uproot.recreate(path) as file:
            (file.mktree if form == "tree.root" else file.mkrntuple)("events", data)


RAGGED = ["table.parquet", "group.h5", "tree.root", "rntuple.root"]
FORMS = ["fields.npy", "arrays.npz", "compound.h5", *RAGGED]


@pytest.fixture
def path(tmp_path, form):
    write(tmp_path / form, form)
    return tmp_path / form


@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_events(path):
    events, weights = EventFile(str(path), ["mass"], where="kind == 'GG'", weights="w").read()
    assert (events.mass.tolist(), weights.tolist()) == ([91.25, 90.5], [0.5, -2])
    with pytest.raises(InputError, match=r"'run'.* may not be features"):
        EventFile(str(path)).read()
    with pytest.raises(InputError, match="holds text, such as 'GG'"):
        EventFile(str(path), ["kind"]).read()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("share", [0, 0.1, 0.9])
def test_a_truncated_file_is_refused(path, share):
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match=f"cannot read .*{path.name}"):
        EventFile(str(path), ["Mass"]).read()


@pytest.mark.parametrize("form", RAGGED)
def test_a_list_per_event_is_read_as_particles(path):
    samples = Samples.of(*EventFile(str(path), ["jets"]).read())
    assert np.array_equal(samples.values, Samples.of_lists(JETS).values)
    with pytest.raises(InputError, match="hold lists, and others do not"):
        Samples.of(*EventFile(str(path), ["jets", "Mass"]).read()).matching(samples)
    with pytest.raises(InputError, match="one value per event"):
        EventFile(str(path), ["Mass"], where="jets > 1").read()


def test_one_of_several_trees_must_be_chosen(tmp_path):
    with pytest.importorskip("uproot").recreate(tmp_path / "two.root") as file:
        file.mktree("a", {"x": np.zeros(2)})
        file.mktree("folder/b", {"x": np.ones(2)})
    with pytest.raises(InputError, match=r"\['a', 'folder/b'\] with `key`"):
        EventFile(str(tmp_path / "two.root")).read()
    assert EventFile(str(tmp_path / "two.root"), key="folder/b").read()[0].x.tolist() == [1, 1]


def test_a_position_never_means_a_whole_matrix(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "matrix.h5", "w") as file:
        file["x"] = np.arange(6.0).reshape(2, 3)
    assert EventFile(str(tmp_path / "matrix.h5"), [2, 0], key="x").read()[0].tolist() == [[2, 0], [5, 3]]
    with pytest.raises(InputError, match="`key`"):
        EventFile(str(tmp_path / "matrix.h5"), [0]).read()


def test_too_many_values_are_refused_unread(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("x", (10**12,), float, chunks=(1024,))
    with pytest.raises(InputError, match="the limit is 250,000,000"):
        EventFile(str(tmp_path / "huge.h5")).read()


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("a.root", "uproot", "root"), ("a.h5", "h5py", "hdf5"), ("a.parquet", "pyarrow.parquet", "parquet")],
)
def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).write_text("x")
    with pytest.raises(MissingExtraError, match=rf"pip install .*\[{extra}\]"):
        EventFile(str(tmp_path / name)).read()
