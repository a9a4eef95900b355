"""Conservative Q-learning: an offline baseline without a planner."""
