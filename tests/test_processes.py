"""How worker processes and the command's own process start."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from advopt.simulation.workers import LocalWorkers


@pytest.mark.filterwarnings("ignore:A worker (was restarted|stopped)")
def test_a_worker_that_is_replaced_for_its_size_still_leaves_signals_to_its_parent():
    pytest.importorskip("psutil")  # without it, loky replaces none

    def grow():
        sys.tables = np.ones(40_000_000)
        time.sleep(1.1)  # loky looks once a second
        return os.getpid()

    def terminate():
        signal.raise_signal(signal.SIGTERM)
        return os.getpid()

    with LocalWorkers(1) as workers:
        first, second = (next(workers.run(call, [()]))[1] for call in (grow, terminate))
    assert isinstance(second, int) and second != first


@pytest.mark.parametrize("arguments", [["--help"], ["init", "--help"]], ids=["help", "init"])
def test_the_command_starts_without_torch_and_leaves_the_garbage_collector_on(arguments):
    code = (
        "import atexit, gc, sys, advopt.cli;"
        "atexit.register(lambda: print('torch' in sys.modules, gc.isenabled()));"
        "advopt.cli.main()"
    )
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.endswith("False True\n")
