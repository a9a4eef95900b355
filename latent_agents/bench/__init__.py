"""Suites of experiments: running their jobs once, and reporting on them."""

from latent_agents.bench.suite import Curves, Job, Table

__all__ = ["Curves", "Job", "Table"]
