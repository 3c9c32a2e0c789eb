"""`advopt ask`: runs a calibration up to its next round, and writes that round as a table of jobs."""

import json
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from advopt.calibration import calibrate, declared
from advopt.cli.calibrate import calibration_parser, prepared, show
from advopt.cli.parsing import parse
from advopt.cli.spreadsheet import write_table
from advopt.errors import InputError
from advopt.simulation.producers import Producer
from advopt.simulation.program import Files
from advopt.simulation.store import EVENTS, Request, Store
from advopt.simulation.workers import Calls, Outcomes, Workers
from advopt.space import Space


class _Waiting(Exception):
    pass


class _Farm(Workers):
    def run(self, function: Callable[..., Any], calls: Calls, timeout: float | None = None) -> Outcomes:
        raise _Waiting


def offline(options: dict[str, Any]) -> Path:
    """The run's directory. The short form may leave out its simulator."""
    if not options["directory"]:
        raise InputError("`ask` and `tell` need a `directory` to keep the run in")
    if not options.get("channels"):
        options["simulator"] = options["simulator"] or Files()
    return Path(options["directory"])


def producers(arguments: dict[str, Any]) -> list[Producer]:
    """The simulators of a call of `calibrate`."""
    given = {name: arguments.get(name) for name in ("simulator", "observed", "channels")}
    return declared(Space(arguments["space"], arguments["constraint"]), **given)[1]


def files_of(producer: Producer) -> Files:
    """How to read its output files."""
    simulator = producer.simulator
    return simulator if isinstance(simulator, Files) else Files(cut=getattr(simulator, "cut", False) is True)


def main(arguments: Sequence[str]) -> None:
    options, resolved = parse(calibration_parser("ask"), arguments)
    directory = offline(options)
    own = {"job", "events", "seed", "output", *(["process"] if options.get("channels") else [])}
    if taken := own & set(options["space"] or ()):
        raise InputError(f"the table of jobs has its own columns {sorted(taken)}; rename these parameters")
    for name in ("jobs.csv", "jobs.json"):
        (directory / name).unlink(missing_ok=True)
    options.update(cluster=_Farm(), retries=0, check=False)  # no call can be made here
    settings = prepared(options, resolved)
    try:
        show(calibrate(**settings), options)
        return
    except _Waiting:
        simulators = producers(settings)
    with closing(Store(directory / EVENTS, read_only=True)) as store:
        jobs = [_job(request, simulators[request.owner]) for request in store.waiting()]
    (directory / "jobs.json").write_text(json.dumps(jobs, indent=1), encoding="utf-8")
    # The columns are the same in every round. A parameter that a job's simulator does not read is left blank.
    told = [name for name in options["space"] if any(one.own({name: None}) for one in simulators)]
    header = ["job", *(["process"] if simulators[0].processes else []), *told, "events", "seed", "output"]
    write_table(directory / "jobs.csv", (header, *([job.get(name, "") for name in header] for job in jobs)))
    print(f"{len(jobs)} jobs, {sum(job['events'] for job in jobs):,} events: {directory / 'jobs.csv'}")


def _job(request: Request, producer: Producer) -> dict[str, Any]:
    name = Path(files_of(producer).output.path)
    suffix = "".join(name.suffixes[-2:]) if name.suffix == ".gz" else name.suffix
    return {
        "job": request.block,
        **({"process": producer.processes[0]} if producer.processes else {}),
        **request.params,
        "events": request.size,
        "seed": request.program_seed,
        "output": f"job-{request.block}{suffix}",
    }
