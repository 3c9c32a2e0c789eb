"""`advopt tell`: stores the output files of the jobs that `advopt ask` wrote."""

import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from advopt.cli.ask import files_of, offline, producers
from advopt.cli.calibrate import calibration_parser, prepared
from advopt.cli.parsing import parse
from advopt.data.samples import Samples
from advopt.errors import InputError
from advopt.simulation.calling import Fault, checked
from advopt.simulation.producers import Producer
from advopt.simulation.runs import HISTORY, stored_observed
from advopt.simulation.store import EVENTS, Failure, Request, Store


def main(arguments: Sequence[str]) -> None:
    parser = calibration_parser("tell")
    parser.add_argument("files", nargs="*", help="Output files. The last number in a name is its job.")
    parser.add_argument(
        "--done", action="store_true", help="Count the jobs that are still missing as failed."
    )
    options, resolved = parse(parser, arguments)
    directory, paths = offline(options), options.pop("files")
    if not (directory / HISTORY).exists():
        raise InputError(f"{directory} holds no run; start with `advopt ask`")
    if options.get("channels"):
        simulators = producers(prepared(options, resolved))
    else:
        simulators = [Producer(options["simulator"], stored_observed(directory))]
    problems = []
    with closing(Store(directory / EVENTS)) as store:
        for owner, producer in enumerate(simulators):
            if producer.reference is None:  # new events must be laid out as its stored ones are
                stored = (store.events(r.block) for r in store.simulated() if r.owner == owner)
                producer.reference = next(filter(None, stored), None)
        waiting = {request.block: request for request in store.waiting()}
        faults: dict[int, Fault] = {}
        for path in map(Path, paths):
            job = int(numbers[-1]) if (numbers := re.findall(r"\d{1,9}", path.stem)) else -1
            if job not in waiting:
                if store.events(job) is None and not store.faults(job):  # a file may be told twice
                    problems.append(f"{path}: its name does not end in the number of a waiting job")
            elif isinstance(outcome := _read(path, waiting[job], simulators[waiting[job].owner]), Fault):
                faults[job] = outcome
                problems += [] if options["done"] else [f"{path}: {outcome.cause}"]
            else:
                store.add_events(waiting.pop(job).block, outcome)
        if options["done"] and not problems:
            for job, request in waiting.items():
                fault = faults.get(job, Fault("its output never came"))
                store.add_failure(Failure(request, 0, simulators[request.owner].signed(fault)))
            waiting.clear()
    print(f"{len(waiting)} jobs are still missing" if waiting else "The round is complete; run `advopt ask`")
    if problems:
        raise InputError("the other files were stored, but not these:\n" + "\n".join(problems))


def _read(path: Path, request: Request, producer: Producer) -> Samples | Fault:
    files = files_of(producer)
    try:
        outcome = checked(files.read(path), request.size, files.cut)
        if isinstance(outcome, Fault) or not outcome:
            return outcome
        producer.accept(outcome)
        return producer.conform(outcome)
    except InputError as error:
        return Fault(str(error))
