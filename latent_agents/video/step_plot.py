"""A plan over changes as a table of steps."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Rectangle

from latent_agents.planning import Plan
from latent_agents.video import colours
from latent_agents.video.goal_view import states_of


def draw_steps(ax: Axes, plan: Plan, names: Sequence[str]) -> None:
    """Draw a row for the start, each change and the goal, and a column for each coordinate.

    Cells go from blue to yellow as their value rises. Those that a change moves are outlined.
    """
    assert plan.route is not None and plan.changes is not None
    states, shares = states_of([plan.position, plan.route, plan.goal])
    before, after = (["Start"] * (plan.position is not None), ["Goal"] * (plan.goal is not None))
    rows = [*before, *(f"Change {number + 1}" for number in range(len(plan.route))), *after]
    moved = np.pad(plan.changes, ((len(before), len(after)), (0, 0)))
    written = moved | np.isin(rows, ("Start", "Goal"))[:, None]
    shades = LinearSegmentedColormap.from_list("values", colours.VALUES)
    ax.imshow(shares, shades, vmin=0, vmax=1, aspect="auto", alpha=np.where(written, 1, 0.25))
    for row, column in np.argwhere(written).tolist():
        value = f"{states[row, column]:.3g}"
        ink = "white" if shares[row, column] < 0.3 else "black"
        ax.text(column, row, value, color=ink, ha="center", va="center", fontsize=8)
        if moved[row, column]:
            ax.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, fill=False, lw=1.2))
    ax.set_xticks(range(len(names)), names, rotation=45, ha="right", parse_math=False)
    ax.set_yticks(range(len(rows)), rows)
    ax.set_xlabel("Goal coordinate\nA change sets the outlined cells. Blue is low, yellow is high.")
