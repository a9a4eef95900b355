"""Planners as wrappers, for one env, a Gymnasium ``VectorEnv`` or an SB3 ``VecEnv``."""
