"""A progress bar on standard error."""

from typing import Self

from rich import progress
from rich.console import Console
from rich.table import Column

from advopt.result import Step, format_value


class Progress:
    """Shows what has been spent and the current estimate. Outside a terminal, it prints a line per tenth."""

    def __init__(self, total: int, unit: str = "events") -> None:
        self._total, self._unit, self._tenths = total, unit, 0
        self._console = Console(stderr=True)
        self._bar = progress.Progress(
            progress.BarColumn(20),
            progress.TextColumn(f"{{task.completed:,}}/{total:,} {unit}", table_column=Column(no_wrap=True)),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False, table_column=Column(ratio=1)),
            console=self._console,
            expand=True,
            disable=not (self._console.is_terminal or self._console.is_jupyter),
        )
        self._task = self._bar.add_task("", total=total)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def advance_to(self, spent: int) -> None:
        self._bar.update(self._task, completed=spent)

    def __call__(self, step: Step) -> None:
        estimate = ", ".join(
            f"{name} = {format_value(v, step.errors.get(name))}" for name, v in step.params.items()
        )
        self._bar.update(self._task, completed=step.events, description=estimate)
        if self._bar.disable and (tenths := 10 * step.events // self._total) > self._tenths:
            self._tenths = tenths
            self._console.out(f"{step.events:,}/{self._total:,} {self._unit}: {estimate}", highlight=False)
