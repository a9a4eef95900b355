"""The colours that plots and videos share."""

WALL = "#b38049"
FLOOR = "#22344a"
LANDMARK = "#cfd8e3"
ROUTE = "#ffd23f"
SUBGOAL = "#ff8c1a"
BRIDGE = "#f05fd0"
TRAIL = "#4fe3f0"
AGENT = "#5fe06a"
GOAL = "#ff4040"
HEIGHTS = ("#3b1f8f", "#7b4fd6", "#b48cff", "#e6d6ff")  # Of landmarks in space, lowest first.
ONE_WAY = "#ffa071"
JUMP = "#8be9c1"
VALUES = ("#3d7fd9", "#fff3b0")  # Of a coordinate that a change moves: its lowest and highest.
