"""The stepping that `solve` with SciPy, the overlay's second method and `diverge --follow` share."""

import math

import numpy as np
import pytest

from verifier.solving.interface import Settings
from verifier.solving.scipy_solver import ScipyStepper
from verifier.solving.stepping import SolveFailure, segments


def stepper(rates, most_steps=1000):
    settings = Settings("auto", rtol=1e-8, most_steps=most_steps)
    return ScipyStepper("LSODA", rates, settings, atol=1e-12, longest_step=math.inf)


def test_a_segment_begins_just_after_the_breakpoint_that_ends_the_one_before():
    assert list(segments(0.0, [1.0, 2.0, math.inf], 2.0)) == [(0, 1), (math.nextafter(1, 2), 2)]


def test_the_rates_are_never_read_beyond_the_segment():
    decay = stepper(lambda t, y: -y if t <= 1 else y * math.nan)
    *_, (t, y) = decay.steps(0.0, np.ones(1), 1.0)
    assert (t, y[0]) == (1, pytest.approx(math.exp(-1), rel=1e-6))


def test_the_limit_on_steps_holds_across_segments_even_if_it_falls_between_two():
    needed = len(list(stepper(lambda t, y: -y).steps(0.0, np.ones(1), 1.0)))
    decay = stepper(lambda t, y: -y, most_steps=needed)
    list(decay.steps(0.0, np.ones(1), 1.0))
    with pytest.raises(SolveFailure, match="steps reached only t=1;"):
        next(decay.steps(1.0, np.ones(1), 2.0))
