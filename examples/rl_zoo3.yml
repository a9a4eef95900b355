# An rl-zoo3 entry that runs an agent under a landmark planner. The planner comes first, so that it
# is the innermost wrapper. `planner` is a shipped name or the path of a file from `latent-agents fit`.
# To train under it rather than evaluate, add `reward: subgoal`.
PointMaze_Large-v3:
  env_wrapper:
    - latent_agents.wrappers.LandmarkSubgoalWrapper:
        planner: l3p/pointmaze-large
    - sb3_contrib.common.wrappers.TimeFeatureWrapper
