"""Running the stages of offline training so that a killed run can resume, whatever they are.

A seeded run repeats itself exactly. So a checkpoint holds only what each stage's updates have
changed: some tensors, the generators and the optimisers. Resuming starts the run again, and puts
those in place instead of making the updates.
"""

import logging
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from latent_agents.arrays import Batch
from latent_agents.networks.seeding import global_generators
from latent_agents.storage import ModelFile, PathLike, Section, refusing_damage, require_writable
from latent_agents.training.update import UpdateStep

KIND = "OfflineCheckpoint"
_LOG = logging.getLogger(__name__)
_CHUNK = 100  # Updates between looks at the losses and the clock.
_CHECKPOINT_SECONDS = 10


class Journal:
    """Makes one ``learn`` call's updates, stage by stage. Call it under ``seeded_torch``."""

    def __init__(self, progress_bar: bool) -> None:
        self._progress_bar = progress_bar
        self._path: PathLike | None = None
        self._file = ModelFile(KIND, {}, {})

    def keep_in(self, path: PathLike, task: dict[str, object], run: dict[str, object]) -> None:
        """Write checkpoints to ``path``, and go on from the one that is there.

        Args:
            path: A file that is replaced as training goes.
            task: The data's, for the file's header.
            run: Names all that decides the run. A checkpoint of another is refused.
        """
        require_writable(Path(path).parent)
        if Path(path).is_dir():
            raise IsADirectoryError(f"{path} is a folder. Name a file for the checkpoint.")
        self._path, self._due = path, time.monotonic() + _CHECKPOINT_SECONDS
        self._file = ModelFile(KIND, task, {"run": Section(run)})
        if Path(path).exists():
            self._file = ModelFile.read(path)
            theirs = self._file.sections.get("run", Section({})).settings
            if differing := [name for name in run if theirs.get(name) != run[name]]:
                raise FileExistsError(
                    f"{path} is no checkpoint of this run: its {differing[0]} is not the same. "
                    "To resume, make a new model and train it just as at first. Else choose "
                    "another path."
                )
            _LOG.warning("Resuming from %s.", path)

    def run[BatchT](
        self,
        stage: str,
        step: UpdateStep[BatchT],
        updates: int,
        schedule: Callable[[float], float] = lambda _: 1.0,
        followers: nn.Module | None = None,
    ) -> dict[str, float]:
        """Make those of a stage's updates that are not on record, and return its mean losses.

        Args:
            stage: Its name, which no other has.
            step: Has made no update yet.
            updates: How many.
            schedule: Maps the share of them that is done to a factor on the learning rates.
            followers: What the step changes beside its networks, such as target networks.
        """
        tensors = dict(followers.named_parameters("followers")) if followers else {}
        for name, objective in step.objectives.items():
            tensors.update(objective.network.named_parameters(name))
        generators = {"batches": step.generator, **global_generators(step.generator.device)}
        done, totals = 0, dict.fromkeys(step.objectives, 0.0)
        if record := self._file.sections.get(stage):
            with refusing_damage(str(self._path)):
                done, totals = int(record.settings["updates"]), dict(record.settings["totals"])
                _restore(record.arrays, tensors, generators)
                if done < updates:
                    step.load_state_arrays(record.arrays)
        step.plan(updates)
        with tqdm(desc=stage, total=updates, initial=done, disable=not self._progress_bar) as bar:
            while done < updates:
                count = min(_CHUNK, updates - done)
                for index in range(done, done + count):
                    step.start(1, schedule(index / updates))
                for name, loss in step.finish().items():
                    totals[name] += count * loss
                done += count
                bar.update(count)
                if self._path and (done == updates or time.monotonic() >= self._due):
                    arrays = _copies(tensors, generators)
                    arrays |= step.state_arrays() if done < updates else {}
                    settings = {"updates": done, "totals": totals}
                    self._file.sections[stage] = Section(settings, arrays)
                    self._file.write(self._path)
                    self._due = time.monotonic() + _CHECKPOINT_SECONDS
        return {name: total / updates for name, total in totals.items()}


@torch.no_grad()
def _restore(
    arrays: Batch, tensors: Mapping[str, Tensor], generators: Mapping[str, torch.Generator]
) -> None:
    for name, tensor in tensors.items():
        tensor.copy_(torch.tensor(arrays[name]).view_as(tensor))
    for name, generator in generators.items():
        generator.set_state(torch.tensor(arrays[f"generator.{name}"]))


def _copies(tensors: Mapping[str, Tensor], generators: Mapping[str, torch.Generator]) -> Batch:
    states = {f"generator.{name}": generator.get_state() for name, generator in generators.items()}
    return {name: state.numpy(force=True).copy() for name, state in {**tensors, **states}.items()}
