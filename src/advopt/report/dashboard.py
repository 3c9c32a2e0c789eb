"""One TensorBoard run per advopt run, with what has been spent on the x-axis."""

from pathlib import Path
from typing import Self

from torch.utils.tensorboard import SummaryWriter

from advopt.result import Step


class Dashboard:
    """Writes each Step under `directory`/tensorboard."""

    def __init__(self, directory: str | Path) -> None:
        # A resumed run reports every step again, so TensorBoard is told to drop the earlier ones.
        self._writer = SummaryWriter(Path(directory) / "tensorboard", purge_step=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._writer.close()

    def __call__(self, step: Step) -> None:
        groups = {
            "parameter": step.params,
            "error": step.errors,
            "width": step.widths,
            "training": step.metrics,
        }
        for group, values in groups.items():
            for name, value in values.items():
                if isinstance(value, int | float):
                    self._writer.add_scalar(f"{group}/{name}", value, step.events)
                else:
                    self._writer.add_text(f"{group}/{name}", f"    {value!r}", step.events)  # a code block
        self._writer.flush()
