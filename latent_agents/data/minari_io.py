"""Reading Minari datasets without running what they name, and writing them whole or not at all."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import minari
from gymnasium.envs.registration import EnvSpec
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_dataset import DATASET_ID_RE
from minari.dataset.minari_storage import MinariStorage
from minari.namespace import create_namespace, list_local_namespaces
from minari.storage import get_dataset_path

from latent_agents.interop.task import Task


def open_dataset(dataset_id: str) -> minari.MinariDataset:
    """Like ``minari.load_dataset(download=True)``, but no env is ever made from the file."""
    folder = _folder_of(dataset_id) / "data"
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


def require_free_id(dataset_id: str) -> Path:
    """Return the folder that a new dataset will get, unless the id is malformed or taken."""
    folder = _folder_of(dataset_id)
    if folder.exists():
        raise FileExistsError(
            f"The dataset {dataset_id} already exists. Choose another id or version, or remove "
            f"it with `minari delete {dataset_id}`."
        )
    return folder


def write_dataset(
    dataset_id: str,
    episodes: Iterable[EpisodeBuffer],
    task: Task,
    env_spec: EnvSpec | None,
    eval_spec: EnvSpec | None,
    algorithm: str,
) -> minari.MinariDataset:
    """Write a dataset in a hidden folder, and give it its id only once it is complete."""
    folder = require_free_id(dataset_id)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=get_dataset_path()) as hidden:
        draft = Path(hidden, "dataset")
        draft.mkdir()
        storage = MinariStorage.new(
            draft / "data", task.observation_space, task.action_space, env_spec
        )
        metadata = {
            "dataset_id": dataset_id,
            "algorithm_name": algorithm,
            "minari_version": minari.__version__,
        }
        storage.update_metadata(
            metadata | ({"eval_env_spec": eval_spec.to_json()} if eval_spec else {})
        )
        storage.update_episodes(episodes)
        namespace = dataset_id.rpartition("/")[0]
        if namespace and namespace not in list_local_namespaces():
            create_namespace(namespace)
        draft.rename(folder)
    return minari.MinariDataset(folder / "data")


def _folder_of(dataset_id: str) -> Path:
    match = DATASET_ID_RE.fullmatch(dataset_id)
    if not match or match["version"] is None:
        raise ValueError(
            f"{dataset_id!r} is not a Minari id. One looks like local/maze-v0: a namespace of two "
            "letters or more, a name and a version."
        )
    return get_dataset_path(dataset_id)
