"""The two methods' coefficients, for the diffrax solvers and the fused kernel alike.

Both give each step as a quartic in the fraction of the step. `powers` has the stages' weights in its terms of
degree 1 to 4.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from verifier_kernels.arrays import Floats


class ExplicitTableau(NamedTuple):
    """The last stage's state is the solution, so its rate is the next step's first."""

    nodes: Floats  # the fraction of the step at which each stage is taken
    state_weights: Annotated[Floats, "stages stages"]  # of the earlier stages' rates, in units of the step
    error_weights: Floats
    powers: Annotated[Floats, "degrees stages"]


class RosenbrockTableau(NamedTuple):
    """In the transformed form of Hairer and Wanner (IV.7.25), where a stage is a change of the state.

    The last stage is an addition of ours: the rate at the step's midpoint, less the interpolant's slope
    there. It and the stage before it are the error estimates.
    """

    gamma: float
    nodes: Floats
    time_weights: Floats  # of the step times df/dt
    state_weights: Annotated[Floats, "stages stages"]
    couplings: Annotated[Floats, "stages stages"]  # of the earlier stages over the step
    solution_weights: Floats
    powers: Annotated[Floats, "degrees stages"]


def _lower_triangle(rows: Sequence[Sequence[float]], size: int) -> Floats:
    matrix = np.zeros((size, size))
    for number, row in enumerate(rows):
        matrix[number, : len(row)] = row
    return matrix


# fmt: off
# Tsitouras, "Runge-Kutta pairs of order 5(4) satisfying only the first column simplifying assumption" (2011).
TSIT5 = ExplicitTableau(
    nodes=np.array([0.0, 0.161, 0.327, 0.9, 0.9800255409045097, 1.0, 1.0]),
    state_weights=_lower_triangle([
        (),
        (0.161,),
        (-0.008480655492356989, 0.335480655492357),
        (2.8971530571054935, -6.359448489975075, 4.3622954328695815),
        (5.325864828439257, -11.748883564062828, 7.4955393428898365, -0.09249506636175525),
        (5.86145544294642, -12.92096931784711, 8.159367898576159, -0.071584973281401, -0.028269050394068383),
        (0.09646076681806523, 0.01, 0.4798896504144996, 1.379008574103742, -3.290069515436081,
         2.324710524099774),
    ], 7),
    error_weights=np.array([
        0.0017800110522257773, 0.0008164344596567463, -0.007880878010261994, 0.1447110071732629,
        -0.5823571654525552, 0.45808210592918686, -0.015151515151515152,
    ]),
    powers=np.array([
        (1.0, 0, 0, 0, 0, 0, 0),
        (-2.763706197274826, 0.1317, 3.9302962368947516, -12.411077166933676, 37.50931341651104,
         -27.896526289197286, 1.5),
        (2.9132554618219126, -0.2234, -5.941033872131505, 30.33818863028232, -88.1789048947664,
         65.09189467479366, -4.0),
        (-1.0530884977290216, 0.1017, 2.490627285651253, -16.548102889244902, 47.37952196281928,
         -34.87065786149661, 2.5),
    ]),
)

# Steinebach, "Construction of Rosenbrock-Wanner method Rodas5P and numerical benchmarks within the Julia
# Differential Equations package" (2023).
_GAMMA = 0.21193756319429014
_NODES = (0.0, 0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1.0, 1.0, 1.0)
_TIME_WEIGHTS = (_GAMMA, -0.42387512638858027, -0.3384627126235924, 1.8046452872882734, 2.325825639765069)
_LAST = (-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
         0.030198172008377946)
_STATE_WEIGHTS = (
    (),
    (3.0,),
    (2.849394379747939, 0.45842242204463923),
    (-6.954028509809101, 2.489845061869568, -10.358996098473584),
    (2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641),
    _LAST,
    (*_LAST, 1.0),
    (*_LAST, 1.0, 1.0),
)
_COUPLINGS = (
    (),
    (-14.155112264123755,),
    (-17.97296035885952, -2.859693295451294),
    (147.12150275711716, -1.41221402718213, 71.68940251302358),
    (165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306),
    (24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125, -0.6610691825249471),
    (30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783, -19.097331116725623,
     -28.087943162872662),
    (37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047, -40.06618937091002,
     -54.66780262877968, -9.48861652309627),
)
_SOLUTION = (*_LAST, 1.0, 1.0, 1.0)
# y(s) = y0 + s*(y1 - y0) + s*(1 - s)*(q0 + s*q1 + s^2*q2), with each q a sum of the stages.
_Q = np.array([
    (25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204, 0.524948541321073,
     1.1241088310450404, 0.4272876194431874, -0.17202221070155493),
    (-9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796, 20.176138334709044,
     15.98066361424651, -6.789040303419874, -6.710236069923372),
    (11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643, -52.072871366152654,
     -59.78993625266729, -0.15582684282751913, 4.883087185713722),
])
# fmt: on


def _rodas5p() -> RosenbrockTableau:
    powers = np.array([_SOLUTION + _Q[0], _Q[1] - _Q[0], _Q[2] - _Q[1], -_Q[2]])
    at_midpoint = np.array([1 / 2, 1 / 4, 1 / 8, 1 / 16]) @ powers
    slope_at_midpoint = np.array([1, 1, 3 / 4, 1 / 2]) @ powers
    return RosenbrockTableau(
        gamma=_GAMMA,
        nodes=np.array([*_NODES, 0.5]),
        time_weights=np.pad(_TIME_WEIGHTS, (0, 4)),
        state_weights=_lower_triangle([*_STATE_WEIGHTS, at_midpoint], 9),
        couplings=_lower_triangle([*_COUPLINGS, -slope_at_midpoint], 9),
        solution_weights=np.pad(_SOLUTION, (0, 1)),
        powers=np.pad(powers, ((0, 0), (0, 1))),
    )


RODAS5P = _rodas5p()
