"""Exact solutions for an ideal gas: the Riemann problem, vacuum included, and Chapman-Jouguet detonations.

In the Riemann problem each side's wave is a shock or a rarefaction, and the pressure between them is where
both give one velocity. The right side is the left one seen in a mirror, so only the left is written out.
"""

from __future__ import annotations

import math
from typing import Annotated, TypeAlias

import numpy as np

from verifier_kernels.arrays import Floats

State: TypeAlias = tuple[float, float, float]  # density, velocity and pressure


def star_state(left: State, right: State, gamma: float) -> tuple[float, float, float]:
    """The logarithm of the pressure between the waves, and the velocity behind the left and the right one.

    The velocities differ only where a vacuum lies between. Near one, the pressure itself may underflow.
    """
    edges = _vacuum_edge(left, gamma), -_vacuum_edge(_mirrored(right), gamma)
    if not left[0] or not right[0]:
        edge = edges[0] if left[0] else edges[1]
        return -math.inf, edge, edge
    if edges[0] <= edges[1]:
        return -math.inf, *edges

    def velocities(log_p: float) -> tuple[float, float]:
        return left[1] - _slowing(left, log_p, gamma), right[1] + _slowing(right, log_p, gamma)

    def is_too_high(log_p: float) -> bool:
        behind_left, behind_right = velocities(log_p)
        return behind_left < behind_right

    low = high = math.log(max(left[2], right[2]))
    step = 1.0
    while is_too_high(low):
        low, step = low - step, 2 * step
    while not is_too_high(high):
        high += 1
    while high - low > 1e-17 and low < (middle := (low + high) / 2) < high:  # bisection cannot diverge
        if is_too_high(middle):
            high = middle
        else:
            low = middle
    velocity = sum(velocities(low)) / 2
    return low, velocity, velocity


def sample(left: State, right: State, gamma: float, speeds: Floats) -> Annotated[Floats, "3 *speeds"]:
    """The density, velocity and pressure on each ray x/t. In a vacuum all three are 0."""
    log_p, behind_left, behind_right = star_state(left, right, gamma)
    states = np.zeros((3, *speeds.shape))
    if right[0]:
        seen = _left_side(_mirrored(right), log_p, -behind_right, gamma, -speeds)
        states = np.where(speeds >= behind_right, np.stack([seen[0], 0.0 - seen[1], seen[2]]), states)
    if left[0]:
        states = np.where(speeds <= behind_left, _left_side(left, log_p, behind_left, gamma, speeds), states)
    return states


def _mirrored(state: State) -> State:
    return state[0], -state[1], state[2]


def _sound_speed(state: State, gamma: float) -> float:
    if not state[0]:
        return 0.0
    if not 0 < (square := gamma * state[2] / state[0]) < math.inf:
        raise OverflowError("the speed of sound")
    return math.sqrt(square)


def _vacuum_edge(state: State, gamma: float) -> float:
    """The fastest that the gas can expand to the right."""
    return state[1] + 2 * _sound_speed(state, gamma) / (gamma - 1)


def _slowing(state: State, log_p: float, gamma: float) -> float:
    """How much velocity the gas loses in a wave that takes it to this pressure."""
    rho, _, p = state
    if (rise := log_p - math.log(p)) > 0:
        behind = math.exp(log_p)
        return (behind - p) * math.sqrt(2 / rho) / math.sqrt((gamma + 1) * behind + (gamma - 1) * p)
    return 2 * _sound_speed(state, gamma) / (gamma - 1) * math.expm1(rise * (gamma - 1) / (2 * gamma))


def _left_side(state: State, log_p: float, velocity: float, gamma: float, speeds: Floats) -> Floats:
    rho, u, p = state
    sound, rise = _sound_speed(state, gamma), log_p - math.log(p)
    column = (3, *[1] * speeds.ndim)
    ahead = np.reshape(state, column)
    if rise > 0:
        ratio = math.exp(rise)
        compression = ((gamma + 1) * ratio + gamma - 1) / ((gamma - 1) * ratio + gamma + 1)
        shock = u - sound * math.sqrt(((gamma + 1) * ratio + gamma - 1) / (2 * gamma))
        return np.where(speeds < shock, ahead, np.reshape([rho * compression, velocity, p * ratio], column))
    tail = velocity - sound * math.exp(rise * (gamma - 1) / (2 * gamma))
    rays = np.clip(speeds, u - sound, max(tail, u - sound))
    cooling = np.maximum((2 + (gamma - 1) * (u - rays) / sound) / (gamma + 1), 0)  # of the speed of sound
    fan = [
        rho * cooling ** (2 / (gamma - 1)),
        rays + sound * cooling,
        p * cooling ** (2 * gamma / (gamma - 1)),
    ]
    behind = np.reshape([rho * math.exp(rise / gamma), velocity, p * math.exp(rise)], column)
    return np.where(speeds <= u - sound, ahead, np.where(speeds < tail, np.stack(fan), behind))


def chapman_jouguet_state(fresh: State, gamma: float, heat_release: float) -> tuple[float, State]:
    """The speed of the slowest detonation that can run rightwards into `fresh`, and the state behind it."""
    rho, u, p = fresh
    heating = (gamma**2 - 1) * heat_release / 2
    inflow = math.sqrt(gamma * p / rho + heating) + math.sqrt(heating)  # as the front sees it
    pressure = (p + rho * inflow**2) / (gamma + 1)
    outflow = gamma * pressure / (rho * inflow)
    return u + inflow, (rho * inflow / outflow, u + inflow - outflow, pressure)
