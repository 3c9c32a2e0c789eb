"""Dask, with a real scheduler and worker processes on loopback."""

import os
import signal
import sys
import time
from contextlib import closing
from importlib import import_module
from pkgutil import resolve_name

import numpy as np
import pytest
import yaml
from chance import SIGMAS

from advopt import AVO, Dask, Pooled, calibrate
from advopt.errors import InputError, SimulatorError
from advopt.simulation.source import EventSource, Policy
from advopt.simulation.workers import Workers
from advopt.space import Space

distributed = pytest.importorskip("distributed")
DATA = np.random.default_rng(0).normal(0.5, 1, 2000)
SPACE = {"mu": (-2, 2)}
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1, "n_workers": 2}


def test_killing_a_worker_mid_run_changes_nothing(tmp_path):
    marker = tmp_path / "killed"

    def simulate(params, n, rng):
        if n > 20 and not marker.exists():
            marker.touch()
            os.kill(os.getppid(), signal.SIGKILL)  # the Dask worker, whose child this is
        return rng.normal(params["mu"], 1, n)

    with distributed.LocalCluster(**LOOPBACK) as cluster:
        result = calibrate(
            simulate, DATA, SPACE, budget=2000, cluster=Dask(2, address=cluster.scheduler_address)
        )
    assert marker.exists() and not result.failures
    assert result.params == calibrate(simulate, DATA, SPACE, budget=2000, jobs=2).params


def test_a_cluster_class_is_started_and_a_hang_does_not_hold_its_worker():
    def simulate(params, n, rng):
        time.sleep(600 if params["mu"] > 0 else 0)
        return np.zeros(n)

    cluster = Dask(1, cluster="distributed.LocalCluster", options=LOOPBACK | {"n_workers": 1})
    policy = Policy(retries=0, timeout=5)
    with closing(
        EventSource(simulate, Space(SPACE), budget=10, seed=0, workers=cluster, policy=policy)
    ) as source:
        assert [len(source.simulate(np.array([[unit]]), [5])[0].samples) for unit in (1, 0)] == [0, 5]


def test_a_simulator_that_workers_cannot_import_is_named(tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("def simulate(params, n, rng): return rng.normal(size=n)")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        simulate = import_module("only_here").simulate
    cluster = Dask(1, cluster="distributed.LocalCluster", options=LOOPBACK | {"n_workers": 1})
    with pytest.raises(InputError, match="cannot import the simulator: No module named 'only_here'"):
        calibrate(simulate, DATA, SPACE, budget=2000, cluster=cluster)
    del sys.modules["only_here"]


def test_a_lost_scheduler_stops_the_run():
    with (
        distributed.LocalCluster(**LOOPBACK | {"n_workers": 1}) as cluster,
        Dask(1, address=cluster.scheduler_address) as workers,
    ):
        outcomes = workers.run(time.sleep, [(0,), (1,), (1,), (1,)])
        next(outcomes)
        cluster.close()
        with pytest.raises(SimulatorError, match="cluster was lost"):
            list(outcomes)


class Queue:
    """Slurm's commands as scripts: a job is a local process, and `expire` is its walltime."""

    def __init__(self, folder):
        self.submitted = folder / "submitted"
        start = f'bash -c "$(cat "$1")" >/dev/null 2>&1 &\necho $! | tee -a {self.submitted}'
        self.scripts = {name: folder / name for name in ("sbatch", "scancel")}
        for name, text in {"sbatch": f"set -m\n{start}", "scancel": "kill -KILL -- -$1"}.items():
            self.scripts[name].write_text(f"#!/bin/bash\n{text}\n")
            self.scripts[name].chmod(0o755)

    def jobs(self):
        return [int(job) for job in self.submitted.read_text().split()]

    def expire(self):
        os.killpg(self.jobs()[-1], signal.SIGKILL)

    def cluster(self):
        options = {
            "cores": 1,
            "memory": "2GB",
            "nanny": False,
            "worker_extra_args": [
                "--host",
                "127.0.0.1",
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
            ],
            "scheduler_options": {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"},
        }
        return Dask(1, cluster="dask_jobqueue.SLURMCluster", options=options)


@pytest.fixture
def queue(tmp_path, monkeypatch):
    pytest.importorskip("dask_jobqueue")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    with import_module("dask").config.set({"distributed.deploy.lost-worker-timeout": "0.5s"}):
        yield Queue(tmp_path)


def test_a_job_that_reaches_its_walltime_is_replaced(queue):
    with queue.cluster() as workers:
        assert dict(workers.run(abs, [(-1,)])) == {0: 1}
        queue.expire()
        assert dict(workers.run(abs, [(-2,), (-3,)])) == {0: 2, 1: 3}
        assert list(workers._jobs.cluster.workers) == ["SLURMCluster-1"]
    assert len(queue.jobs()) == 2


def test_a_queue_that_refuses_jobs_stops_the_run(queue):
    queue.scripts["sbatch"].write_text("#!/bin/sh\necho invalid account >&2; exit 1")
    with (
        queue.cluster() as workers,
        pytest.raises(SimulatorError, match=r"(?s)cannot submit.*invalid account"),
    ):
        list(workers.run(abs, [(-1,)]))


@pytest.mark.parametrize(("system", "directive"), [("slurm", "#SBATCH"), ("htcondor", "RequestMemory")])
def test_the_batch_system_examples_give_job_scripts(configs, system, directive):
    pytest.importorskip("dask_jobqueue")
    settings = Dask(
        **yaml.safe_load((configs / f"cluster_{system}.yaml").read_text())["cluster"]["init_args"]
    )
    job = resolve_name(settings.cluster).job_cls("tcp://127.0.0.1:8786", **settings.options)
    assert directive in job.job_script()


@pytest.mark.parametrize("method", [Pooled, AVO])
@pytest.mark.parametrize("rounds", [3, 6])
def test_rounds_are_capped_and_filled(method, rounds):
    sizes = []

    class Counting(Workers):
        jobs = 64

        def run(self, function, calls, timeout=None):
            sizes.append(len(calls))
            return super().run(function, calls, timeout)

    result = calibrate(
        lambda p, n, rng: rng.normal(p["mu"], 1, n),
        DATA,
        SPACE,
        budget=8000,
        cluster=Counting(),
        rounds=rounds,
        method=method(),
    )
    assert 2 < len(sizes) <= rounds and all(size % 64 == 0 for size in sizes)
    assert abs(result.params["mu"] - 0.5) < SIGMAS * result.errors["mu"]
    assert result.errors["mu"] < 0.043
