"""One TensorBoard run per advopt run, with what has been spent on the x-axis."""

from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from advopt.result import Result, Step

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Dashboard:
    """Writes each Step under `directory`/tensorboard."""

    def __init__(self, directory: str | Path) -> None:
        # A resumed run reports every step again, so TensorBoard is told to drop the earlier ones.
        self.writer, self._events = SummaryWriter(Path(directory) / "tensorboard", purge_step=0), 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.writer.close()

    def __call__(self, step: Step) -> None:
        groups = {"parameter": step.params, "error": step.errors, "width": step.widths}
        tagged = {f"{group}/{name}": v for group, values in groups.items() for name, v in values.items()}
        tagged |= {name if "/" in name else f"training/{name}": v for name, v in step.metrics.items()}
        for tag, value in tagged.items():
            if isinstance(value, int | float):
                self.writer.add_scalar(tag, value, step.events)
            else:
                self.writer.add_text(tag, f"    {value!r}", step.events)  # a code block
        self._events = step.events
        self.writer.flush()

    def conclude(self, result: Result) -> None:
        """The tests that are made only at the end."""
        self.writer.add_scalar("fit/p-value", result.p_value, result.events)
        if tables := result.comparison:
            self.writer.add_scalar("tables/chi-squared", tables.chi2, result.events)
            self.writer.add_scalar("tables/degrees of freedom", tables.ndf, result.events)

    def show(self, tag: str, figure: "Figure") -> None:
        """Add a figure at the latest step. The writer's own `add_figure` would start pyplot."""
        from matplotlib.backends.backend_agg import FigureCanvasAgg  # `minimize` draws nothing

        (canvas := FigureCanvasAgg(figure)).draw()
        self.writer.add_image(tag, np.asarray(canvas.buffer_rgba())[..., :3], self._events, dataformats="HWC")
