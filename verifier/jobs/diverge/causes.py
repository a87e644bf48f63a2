"""Evaluates an equation again, to see whether rounding rather than a fault can explain its difference."""

from __future__ import annotations

import math
import sys
from functools import partial

import numpy as np

from verifier.base.errors import VerifierError
from verifier.base.wording import listed
from verifier.ir.code import Code, IterationParts, prune, split_at_iteration
from verifier.ir.evaluation import Evaluator, Leaves, run_iteration
from verifier.ir.operations import ARITHMETIC, LIBRARY_FUNCTIONS
from verifier.jobs.diverge.pairing import Pairing
from verifier.jobs.diverge.scan import FlaggedPoint
from verifier_kernels.arrays import Floats

_MOST_NODES = 3000  # the work grows as their square
_MAGNIFIES = "this equation magnifies a difference in"
_ROUNDING = 2  # ULPs, for an operation that may be fused or reordered


def is_inherited(pairing: Pairing, point: FlaggedPoint) -> bool:
    """Whether the difference comes from a smaller one in an earlier variable."""
    return (likely_cause(pairing, point) or "").startswith(_MAGNIFIES)


def likely_cause(pairing: Pairing, point: FlaggedPoint) -> str | None:
    if (out_row := pairing.compared[point.row].out_row) is None:
        return None
    step = pairing.program.step_of[out_row]
    places = {each.out_row: at for at, each in enumerate(pairing.compared)}
    inputs = {"t": point.state.t[0], "y": point.state.y[:, 0], "p": point.state.p[:, 0]}
    try:
        code = prune(step.code.nodes, [step.code.results[out_row - step.rows.start]])
        read = {row: places[row] for row in sorted({node.entry for node in code.nodes if node.op == "out"})}
    except (VerifierError, KeyError):  # it cannot be written out, or one of its inputs was not compared
        return None
    sides = [inputs | {"out": {row: own[read[row]] for row in read}} for own in (point.left, point.right)]
    if split := split_at_iteration(code):
        code = split.after
    if len(code.nodes) > _MOST_NODES:
        return None
    evaluate = Evaluator(code)
    tiers = [side.tier for side in pairing.sides]
    values = point.values
    expected = []  # what the equation gives from each side's own inputs
    with np.errstate(all="ignore"):
        for tier, leaves, value, other in zip(tiers, sides, values, values[::-1], strict=True):
            if split:
                leaves["carried"] = _iteration_results(split, leaves)
            plain = float(evaluate(np, leaves)[0])
            flushed = float(evaluate(np, leaves, after=_flush_subnormal)[0])
            if _alike(flushed, value) and _alike(plain, other) and not _alike(flushed, plain):
                return f"{tier.label} flushes a subnormal number to zero here"
            expected.append(plain)
        effects = _rounding_effects(code, sides[0])
    gap = values[1] - values[0]
    inherited = expected[1] - expected[0]  # the part of the gap that the inputs account for
    reach = sum(effects.values())  # the part that rounding in this equation could account for
    if not math.isfinite(gap + reach):
        return None
    if inherited and abs(gap - inherited) <= min(reach, abs(gap) / 2):
        unequal = [pairing.names[at] for at in read.values() if point.left[at] != point.right[at]]
        return f"{_MAGNIFIES} {listed(unequal, 3)} that is within the tolerance"
    second = pairing.other_version.tier if pairing.other_version else tiers[1]
    is_same_tier = second.label == tiers[0].label  # then the sides cannot differ by rounding
    if abs(gap - inherited) > reach or is_same_tier:
        return None
    causes = []
    if functions := [op for op in effects if op in LIBRARY_FUNCTIONS and effects[op]]:
        causes.append(f"the library function {listed(functions)}, whose last bits differ between libraries")
    if reordering := [tier.label for tier in tiers if tier.may_reorder]:
        causes.append(f"{reordering[0]} may fuse and reorder operations")
    return "; or ".join(causes) or None


def _iteration_results(split: IterationParts, leaves: Leaves) -> list[Floats]:
    given: list[Floats] = Evaluator(split.before)(np, leaves)
    return run_iteration(np, split.rounds, given, partial(Evaluator(split.rounds.code), np))


def _flush_subnormal(place: int, value: Floats) -> Floats:
    return value * 0.0 if abs(value) < sys.float_info.min else value


def _alike(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=1e-12) or (math.isnan(one) and math.isnan(other))


def _rounding_effects(code: Code, leaves: Leaves) -> dict[str, float]:
    """How far the last bits of each kind of operation can move the result."""
    count = len(code.nodes)

    def disturbed(place: int, value: Floats) -> Floats:
        """Each node is disturbed in a column of its own. The last column stays as it is."""
        op = code.nodes[place].op
        values = np.broadcast_to(value, count + 1).astype(np.float64)
        if values[place] and (op in LIBRARY_FUNCTIONS or op in ARITHMETIC or op == "sqrt"):
            values[place] += LIBRARY_FUNCTIONS.get(op, _ROUNDING) * np.spacing(values[place])
        return values

    [results] = Evaluator(code)(np, leaves, after=disturbed)
    effects: dict[str, float] = {}
    for node, result in zip(code.nodes, results.tolist(), strict=False):
        effects[node.op] = effects.get(node.op, 0.0) + abs(result - float(results[-1]))
    return effects
