"""A file's description of its task."""

from latent_agents.arrays import Batch, Json


def from_format_1(content: Json, arrays: Batch) -> None:
    """Mark the arguments as incomplete where they came through a dataset, which dropped most."""
    task, landmarks = content["task"], content["sections"].get("landmarks", {})
    from_dataset = content["kind"] != "L3P" and not landmarks.get("report")
    if from_dataset and task["env_id"] and not task["env_id"].startswith("LatentAgents/"):
        task["unsaved_arguments"] = [*task["unsaved_arguments"], "*"]
