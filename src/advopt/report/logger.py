"""Lightning's way into a run's TensorBoard."""

from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import TensorBoardLogger
from torch.utils.tensorboard import SummaryWriter


class RunLogger(TensorBoardLogger):
    """Lends a writer to one fit after another. None of them closes it, or adds files of its own."""

    def __init__(self, writer: SummaryWriter) -> None:
        folder = Path(writer.get_logdir())
        super().__init__(folder.parent, name="", version=folder.name)
        self._experiment = writer

    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        pass

    def save(self) -> None:
        pass

    def finalize(self, status: str) -> None:
        self.experiment.flush()
