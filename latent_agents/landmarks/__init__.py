"""Planning over goals: ``LandmarkPlanner``, and the kinds of graph that stand behind it."""
