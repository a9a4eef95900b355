"""The flags that every kind of training takes."""

import warnings
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tyro

import latent_agents as la
from latent_agents.cli.runs import CHECKPOINT, MODEL, Record, merged
from latent_agents.cli.settings import CompileFlag, Settings

if TYPE_CHECKING:
    from latent_agents.agents.offline import OfflineAgent


@dataclass(frozen=True)
class Run:
    """What every kind of training is told."""

    out: Path | None = None
    """The folder for the results. By default a new one under runs/."""
    resume: bool = False
    """Go on with the run in --out, as it was begun."""
    preset: str = "auto"
    """Supplies the settings that no --config flag gives, and the defaults shown for those. auto
    chooses one by the task; paper is the method as published."""
    seed: int | None = None
    """Decides the run. By default 0."""
    device: str | None = None
    """Where updates run. By default a GPU, if there is one."""
    compile: CompileFlag = None
    """Give updates to torch.compile. auto, the default, does so where a run repays it."""
    tensorboard: bool = False
    """Write TensorBoard logs to the folder."""
    half: bool = False
    """Save the model in fp16."""
    json: bool = False
    """Print the results as JSON."""

    def checkpoint(self) -> Path | None:
        """Return the checkpoint to go on from, if there is one."""
        path = self.out / CHECKPOINT if self.resume and self.out else None
        return path if path and path.exists() else None

    def record(
        self, settings: Settings, begun: Record | None, fixed: Record, **free: object
    ) -> Record:
        """Check the flags, and return the record of the run that they begin or go on with."""
        settings.check()
        if (self.seed or 0) < 0:
            raise ValueError(f"--seed must be at least 0, got {self.seed}.")
        if str(self.device).startswith("cuda") and not import_module("torch").cuda.is_available():
            raise ValueError("torch finds no CUDA device here. Leave --device out to use the CPU.")
        switches = {"tensorboard": self.tensorboard or None, "half": self.half or None}
        record = merged(begun, {**fixed, "seed": self.seed}, device=self.device, **switches, **free)
        return {"seed": 0, "device": "auto", "command": settings.argv} | record


FlatRun = Annotated[Run, tyro.conf.arg(name="")]


def save_model(model: la.L3P | OfflineAgent, folder: Path, record: Record) -> None:
    """Write a run's result, in full if it does not fit the fp16 that was asked for."""
    try:
        model.save(folder / MODEL, half="half" in record)
    except ValueError:
        model.save(folder / MODEL)  # This raises too, unless only fp16 was at fault.
        warnings.warn("The weights are too large for fp16, and are saved in full.", stacklevel=2)
