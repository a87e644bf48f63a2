"""The rules of step-size control, for the diffrax solvers and the fused kernel alike."""

FIRST_STEP = 1e-6  # of the span
FIRST_STEP_OF_START = 1e-12  # added, so that a late start can tell its first step from nothing
SAFETY, MOST_SHRINK, MOST_GROWTH = 0.9, 0.2, 8.0
STRETCH = 1.01  # a step grows by this much to reach a breakpoint or the end
SMALLEST_STEP = 2.0**-49  # of the time: eight units in its last place
SHORTEST_SPAN = 1e-290  # near t = 0

# An accurate step has h*|eigenvalue| well below 1. If it stays above, stability is what limits the step.
STIFF_STEPS, STEPS_WORTH_SWITCHING = 15, 500
