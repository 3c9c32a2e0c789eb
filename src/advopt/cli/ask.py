"""`advopt ask`: runs a calibration up to its next round, and writes that round as a table of jobs."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from advopt.calibration import calibrate
from advopt.cli.calibrate import calibration_parser, prepared
from advopt.cli.parsing import parse
from advopt.cli.spreadsheet import write_table
from advopt.errors import InputError
from advopt.simulation.program import Files
from advopt.simulation.store import EVENTS, Store
from advopt.simulation.workers import Calls, Outcomes, Workers


class _Waiting(Exception):
    pass


class _Farm(Workers):
    def run(self, function: Callable[..., Any], calls: Calls, timeout: float | None = None) -> Outcomes:
        raise _Waiting


def offline(options: dict[str, Any]) -> tuple[Path, Files]:
    """The run's directory, and how to read its output files."""
    if not options["directory"]:
        raise InputError("`ask` and `tell` need a `directory` to keep the run in")
    options["simulator"] = options["simulator"] or Files()
    return Path(options["directory"]), options["simulator"] if isinstance(
        options["simulator"], Files
    ) else Files()


def main(arguments: Sequence[str]) -> None:
    options, resolved = parse(calibration_parser("ask"), arguments)
    directory, files = offline(options)
    if taken := {"job", "events", "seed", "output"} & set(options["space"]):
        raise InputError(f"the table of jobs has its own columns {sorted(taken)}; rename these parameters")
    for name in ("jobs.csv", "jobs.json"):
        (directory / name).unlink(missing_ok=True)
    options.update(cluster=_Farm(), retries=0, check=False)  # no call can be made here
    try:
        print(calibrate(**prepared(options, resolved)))
        return
    except _Waiting:
        store = Store(directory / EVENTS, read_only=True)
    suffix = Path(files.output.path).suffix
    jobs = [
        {
            "job": r.block,
            **r.params,
            "events": r.size,
            "seed": r.program_seed,
            "output": f"job-{r.block}{suffix}",
        }
        for r in store.waiting()
    ]
    store.close()
    (directory / "jobs.json").write_text(json.dumps(jobs, indent=1), encoding="utf-8")
    write_table(directory / "jobs.csv", (jobs[0], *map(dict.values, jobs)))
    print(f"{len(jobs)} jobs, {sum(job['events'] for job in jobs):,} events: {directory / 'jobs.csv'}")
