"""Model files, and writing any file so that a failure loses nothing."""

from latent_agents.storage.drafts import PathLike, atomic_path, clear_abandoned, drafting
from latent_agents.storage.folders import (
    claim_file,
    claim_folder,
    exclusive_folder,
    require_writable,
)
from latent_agents.storage.model_file import (
    FORMAT_VERSION,
    ModelFile,
    ModelFileError,
    Section,
    checksum,
    refusing_damage,
    to_json,
)
from latent_agents.storage.names import SHIPPED_FOLDER, locate, shipped_models

__all__ = [
    "FORMAT_VERSION",
    "SHIPPED_FOLDER",
    "ModelFile",
    "ModelFileError",
    "PathLike",
    "Section",
    "atomic_path",
    "checksum",
    "claim_file",
    "claim_folder",
    "clear_abandoned",
    "drafting",
    "exclusive_folder",
    "locate",
    "refusing_damage",
    "require_writable",
    "shipped_models",
    "to_json",
]
