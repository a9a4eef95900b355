"""Use a planner in a control loop of your own, with no wrapper."""

import gymnasium as gym
import numpy as np

import latent_agents as la

planner = la.LandmarkPlanner.load("l3p/pointmaze-large")
robot = gym.make("PointMaze_Large-v3", continuing_task=False)  # It stands in for your hardware.
observation, _ = robot.reset(seed=0, options={"reset_cell": (7, 1), "goal_cell": (7, 4)})

route = planner.route(observation, observation["desired_goal"])
if route is None:
    raise SystemExit("There is no way to the goal.")
print(f"The route has {len(route.subgoals)} subgoals, and takes about {route.steps:.0f} steps.")

follower, arrived, timed_out = planner.follow(), False, False
while not (arrived or timed_out):
    subgoal = follower.subgoal(observation)  # Once at every step.
    position, velocity = np.split(observation["observation"], 2)
    push = np.clip(10 * (subgoal - position) - velocity, -1, 1)
    observation, _, arrived, timed_out, _ = robot.step(push)
print("Success:", float(arrived))
