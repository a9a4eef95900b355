"""Tidying up after the mazes of Gymnasium-Robotics."""

from pathlib import Path

import gymnasium as gym


def remove_scene_file(env: gym.Env) -> None:
    """Remove the file that a maze was built from, which Gymnasium-Robotics never does."""
    if hasattr(env.unwrapped, "tmp_xml_file_path"):
        Path(env.unwrapped.tmp_xml_file_path).unlink(missing_ok=True)
