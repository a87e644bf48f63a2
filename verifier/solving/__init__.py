"""From the members of an ensemble to their trajectories, behind one solver interface."""

from typing import Literal, TypeAlias, get_args

# The choices of `--engine`. A new name, such as "euler", needs only `EulerSolver` in euler_solver.py here:
# see `Solver` in interface.py. The command line reads this, so nothing heavy may be imported.
EngineName: TypeAlias = Literal["auto", "fused", "diffrax"]
ENGINES: tuple[str, ...] = get_args(EngineName)
