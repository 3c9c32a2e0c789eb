"""Where a call's time and memory go, seen from outside the code. Needs Linux."""

import re
import signal
import time
from pathlib import Path

INTERVAL = 0.004  # seconds between looks at the stack: a thousand in a short case, at no visible cost
PARTS = {
    "simulator": ("advopt/simulation/calling.py", "advopt/simulation/losses.py"),
    "training": ("advopt/divergence/", "lightning/pytorch/loops/"),
    "optimizer": ("advopt/search/", "advopt/inference/", "advopt/methods/avo.py"),
    "rest": ("advopt/simulation/source.py", "advopt/report/", "advopt/runs.py", "advopt/dashboard.py"),
}


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def part_of(frame):
    """The innermost frame whose file belongs to a part decides."""
    while frame:
        for part, files in PARTS.items():
            if any(file in frame.f_code.co_filename for file in files):
                return part
        frame = frame.f_back
    return "rest"


def measure(call):
    """CPU seconds in all and by part, wall seconds, and the peak of added memory, libraries aside."""
    parts = dict.fromkeys(PARTS, 0.0)

    def sample(number, frame):
        """Python runs it once compiled code has returned, so all the time since the last sample counts."""
        nonlocal last
        now = time.process_time()
        parts[part_of(frame)] += now - last
        last = now

    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    data = megabytes("RssAnon")
    start = last = time.process_time()
    wall = time.perf_counter()
    signal.signal(signal.SIGALRM, sample)
    signal.setitimer(signal.ITIMER_REAL, INTERVAL, INTERVAL)
    try:
        call()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    sample(signal.SIGALRM, None)
    memory = max(megabytes("VmHWM") - megabytes("RssFile") - data, 0)
    return {"cpu": last - start, "wall": time.perf_counter() - wall, "memory": memory, **parts}
