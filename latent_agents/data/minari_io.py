"""Reading Minari datasets without running what they name, and writing them whole or not at all."""

import itertools
import json
import math
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import minari
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_dataset import DATASET_ID_RE
from minari.dataset.minari_storage import METADATA_FILE_NAME, MinariStorage, is_image_space
from minari.namespace import create_namespace, list_local_namespaces
from minari.storage import get_dataset_path

from latent_agents.data.minari_hdf5 import FILE_NAME, read_episodes, write_episodes
from latent_agents.data.minari_task import metadata_for
from latent_agents.interop.task import Task
from latent_agents.storage import clear_abandoned, drafting, require_writable

_ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiBinary, spaces.MultiDiscrete)


def open_dataset(dataset_id: str) -> minari.MinariDataset:
    """Like ``minari.load_dataset(download=True)``, but no env is ever made from the file.

    The path of a dataset's folder may stand for its id.
    """
    folder = Path(dataset_id, "data").expanduser()
    if not (folder / METADATA_FILE_NAME).is_file():
        folder = _folder_of(dataset_id, ", and no data is at that path") / "data"
    if not folder.exists():
        try:
            minari.download_dataset(dataset_id)
        except Exception as error:  # Each of Minari's remotes fails in its own way.
            raise FileNotFoundError(
                f"The dataset {dataset_id} is not in {get_dataset_path()} and could not be "
                f"downloaded ({error}). Check the id, or make it with `latent-agents collect`."
            ) from error
    if not {"observation_space", "action_space"} <= MinariStorage.read_raw_metadata(folder).keys():
        raise ValueError(
            f"The dataset {dataset_id} does not state its spaces, so opening it would run the code "
            "that it names. If you trust it, pass minari.load_dataset(id) instead."
        )
    return minari.MinariDataset(folder)


def episodes_of(dataset: minari.MinariDataset) -> Iterator[minari.EpisodeData]:
    """Yield what ``iterate_episodes`` does, but for the infos. Plain HDF5 data is read faster."""
    storage, space = dataset.storage, dataset.observation_space
    parts = [*(space.values() if isinstance(space, spaces.Dict) else [space]), dataset.action_space]
    if storage.FORMAT != "hdf5" or not all(
        isinstance(part, _ARRAY_SPACES) and not is_image_space(part) for part in parts
    ):
        return dataset.iterate_episodes()
    keys = list(space) if isinstance(space, spaces.Dict) else None
    return read_episodes(storage.data_path / FILE_NAME, dataset.episode_indices.tolist(), keys)


def require_free_id(dataset_id: str) -> Path:
    """Return the folder that a new dataset will get, unless the id is malformed or taken."""
    folder = _folder_of(dataset_id)
    if folder.exists():
        raise FileExistsError(
            f"The dataset {dataset_id} already exists. Choose another id or version, or remove "
            f"it with `minari delete {dataset_id}`."
        )
    return folder


class DatasetDraft(ExitStack):
    """A dataset in a hidden folder, which gets its id only once it is whole.

    All but the episodes is written at once, so that what cannot be stored fails before any work.

    Args:
        dataset_id: Must be free.
        task: Has the spaces. Models that learn from the data are made for it.
        env_spec: Of the env that acts. Minari holds only specs that JSON can.
        eval_spec: Of the env to evaluate in, likewise.
        algorithm: Names the agent.
    """

    def __init__(
        self,
        dataset_id: str,
        task: Task,
        env_spec: EnvSpec | None,
        eval_spec: EnvSpec | None,
        algorithm: str,
    ) -> None:
        super().__init__()
        self._id, self._folder, self._task = dataset_id, require_free_id(dataset_id), task
        for space in (task.observation_space, task.action_space):
            _require_storable(space)
        specs = {"env_spec": _as_json(env_spec), "eval_env_spec": _as_json(eval_spec)}
        metadata = {
            "dataset_id": dataset_id,
            "algorithm_name": algorithm,
            "minari_version": minari.__version__,
            **{name: spec for name, spec in specs.items() if spec},
            **metadata_for(task),
        }
        namespace = dataset_id.rpartition("/")[0]
        root, namespaces = require_writable(get_dataset_path()), list_local_namespaces()
        for other in namespaces:
            clear_abandoned(root / other)
        if namespace and namespace not in namespaces:
            create_namespace(namespace)
        require_writable(self._folder.parent)
        with ExitStack() as opened:
            hidden = opened.enter_context(drafting(self._folder))  # On the dataset's own disk.
            self._draft = hidden / "dataset"
            self._draft.mkdir(parents=True)
            self._storage = MinariStorage.new(
                self._draft / "data", task.observation_space, task.action_space, jpeg_encoding=False
            )
            self._storage.update_metadata(metadata)
            self.push(opened.pop_all())

    def require_room(self, steps: int) -> None:
        """Raise if the disk cannot hold even the observations, actions and rewards."""
        leaves = (*_leaves(self._task.observation_space), *_leaves(self._task.action_space))
        row = sum(math.prod(leaf.shape or ()) * np.dtype(leaf.dtype).itemsize for leaf in leaves)
        if (needed := steps * (row + 8)) > (free := shutil.disk_usage(self._draft).free):
            raise OSError(
                f"No space for {steps} steps: they need {needed / 1e6:,.1f} MB or more, and "
                f"{self._folder.parent} has {free / 1e6:,.1f} MB. Collect fewer, or set "
                "MINARI_DATASETS_PATH."
            )

    def finish(self, episodes: Iterable[EpisodeBuffer]) -> minari.MinariDataset:
        """Write the episodes, and give the dataset its id."""
        lengths = write_episodes(file := self._storage.data_path / FILE_NAME, episodes)
        totals = {"total_episodes": len(lengths), "total_steps": sum(lengths)}
        self._storage.update_metadata(
            totals | {"dataset_size": round(file.stat().st_size / 1e6, 1)}
        )
        stem, _, version = self._id.rpartition("-v")
        for number in itertools.count(int(version) + 1):
            if not self._folder.exists():
                break
            self._take_id(f"{stem}-v{number}")
        self._draft.rename(self._folder)
        return minari.MinariDataset(self._folder / "data")

    def _take_id(self, dataset_id: str) -> None:
        warnings.warn(f"Another run has taken {self._id}, so this is {dataset_id}.", stacklevel=2)
        file = self._storage.data_path / METADATA_FILE_NAME
        file.write_text(json.dumps(json.loads(file.read_text()) | {"dataset_id": dataset_id}))
        self._id, self._folder = dataset_id, _folder_of(dataset_id)


def write_dataset(
    dataset_id: str,
    episodes: Iterable[EpisodeBuffer],
    task: Task,
    env_spec: EnvSpec | None,
    eval_spec: EnvSpec | None,
    algorithm: str,
) -> minari.MinariDataset:
    """Write a dataset whole or not at all. The arguments are ``DatasetDraft``'s."""
    with DatasetDraft(dataset_id, task, env_spec, eval_spec, algorithm) as draft:
        return draft.finish(episodes)


def _as_json(spec: EnvSpec | None) -> str | None:
    if spec is None:
        return None
    if isinstance(creator := spec.entry_point, type) and creator.__qualname__ == creator.__name__:
        spec = replace(spec, entry_point=f"{creator.__module__}:{creator.__name__}")
    try:
        return spec.to_json()
    except TypeError, ValueError:
        return None


def _leaves(space: spaces.Space) -> Iterator[spaces.Space]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            yield from _leaves(part)
    else:
        yield space


def _require_storable(space: spaces.Space) -> None:
    keys = space.keys() if isinstance(space, spaces.Dict) else ()
    if not all(isinstance(leaf, _ARRAY_SPACES) for leaf in _leaves(space)):
        raise TypeError(f"A dataset holds arrays of numbers, and {space} has other parts.")
    if not all(isinstance(key, str) and key.strip(".") and "/" not in key for key in keys):
        raise ValueError(f"Minari needs keys that are names without a slash, not {list(keys)}.")


def _folder_of(dataset_id: str, also: str = "") -> Path:
    match = DATASET_ID_RE.fullmatch(dataset_id)
    if not match or match["version"] is None:
        raise ValueError(
            f"{dataset_id!r} is not a Minari id{also}. An id looks like local/maze-v0: a namespace "
            "of two letters or more, a name and a version."
        )
    return get_dataset_path(dataset_id)
