"""Whether rounding, and no fault, can explain a difference: the equation is evaluated again to see."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping
from functools import partial

import numpy as np

from verifier.base.errors import VerifierError
from verifier.base.wording import listed
from verifier.ir.code import Code, Split, pruned, split_at_iteration
from verifier.ir.evaluation import Evaluator, Leaves, iterated
from verifier.ir.operations import ARITHMETIC, LIBRARY_FUNCTIONS
from verifier.jobs.diverge.pairing import Pairing
from verifier.jobs.diverge.scan import Spot
from verifier.tiers.other_version import OtherVersion
from verifier_kernels.ops import Array

_MOST_NODES = 3000  # the work grows as their square
_MAGNIFIES = "this equation magnifies a difference in"
_ROUNDING = 2  # ULPs, for an operation that may be fused or reordered


def is_inherited(pairing: Pairing, spot: Spot) -> bool:
    return (likely_cause(pairing, spot) or "").startswith(_MAGNIFIES)


def likely_cause(pairing: Pairing, spot: Spot) -> str | None:
    entry, tiers = pairing.compared[spot.row].entry, [side.tier for side in pairing.sides]
    if entry is None or not pairing.compared[spot.row].is_computed:
        return None
    step = pairing.program.step_of[entry.entry]
    rows = {
        each.entry.entry: at for at, each in enumerate(pairing.compared) if each.is_computed and each.entry
    }
    inputs = {"t": spot.state.t[0], "y": spot.state.y[:, 0], "p": spot.state.p[:, 0]}
    try:
        code = pruned(step.code.nodes, [step.code.results[entry.entry - step.rows.start]])
        read = sorted({node.entry for node in code.nodes if node.op == "out"})
        sides = [inputs | {"out": {row: own[rows[row]] for row in read}} for own in (spot.left, spot.right)]
    except (VerifierError, KeyError):  # it cannot be written out, or one of its inputs was not compared
        return None
    if split := split_at_iteration(code):
        code = split.after
    if len(code.nodes) > _MOST_NODES:
        return None
    evaluator = Evaluator(code)
    values = float(spot.left[spot.row]), float(spot.right[spot.row])
    with np.errstate(all="ignore"):
        sides = [leaves | {"carried": _carried(split, leaves)} for leaves in sides] if split else sides
        for tier, leaves, value, other in zip(tiers, sides, values, values[::-1], strict=True):
            plain, flushed = (float(evaluator(np, leaves, after=after)[0]) for after in (None, _flushed))
            if _alike(flushed, value) and _alike(plain, other) and not _alike(flushed, plain):
                return f"{tier.label} flushes a subnormal number to zero here"
        expected = [float(evaluator(np, leaves)[0]) for leaves in sides]
        effects = _effects(code, sides[0])
    gap, reach = values[1] - values[0], sum(effects.values())
    if not math.isfinite(gap + reach):
        return None
    inherited = expected[1] - expected[0]
    if inherited and abs(gap - inherited) <= min(reach, abs(gap) / 2):
        unequal = [pairing.names[rows[row]] for row in read if spot.left[rows[row]] != spot.right[rows[row]]]
        return f"{_MAGNIFIES} {listed(unequal, 3)} that is within the tolerance"
    second = tiers[1].tier if isinstance(tiers[1], OtherVersion) else tiers[1]
    if abs(gap - inherited) > reach or second.label == tiers[0].label:
        return None
    causes = []
    if functions := [op for op in effects if op in LIBRARY_FUNCTIONS and effects[op]]:
        causes.append(f"the library function {listed(functions)}, whose last bits differ between libraries")
    if reordering := [tier.label for tier in tiers if tier.may_reorder]:
        causes.append(f"{reordering[0]} may fuse and reorder operations")
    return "; or ".join(causes) or None


def _carried(split: Split, leaves: Leaves) -> list[Array]:
    given = Evaluator(split.before)(np, leaves)
    return iterated(np, split.rounds, given, partial(Evaluator(split.rounds.code), np))


def _flushed(place: int, value: Array) -> Array:
    return value * 0.0 if abs(value) < sys.float_info.min else value


def _alike(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=1e-12) or (one != one and other != other)


def _effects(code: Code, leaves: Leaves) -> Mapping[str, float]:
    """By operation, how far its last bits can move the result. Column k has node k disturbed."""
    count = len(code.nodes)

    def disturbed(place: int, value: Array) -> Array:
        op, values = code.nodes[place].op, np.broadcast_to(value, count + 1).astype(np.float64)
        if values[place] and (op in LIBRARY_FUNCTIONS or op in ARITHMETIC or op == "sqrt"):
            values[place] += LIBRARY_FUNCTIONS.get(op, _ROUNDING) * np.spacing(values[place])
        return values

    [results] = Evaluator(code)(np, leaves, after=disturbed)
    effects: dict[str, float] = {}
    for node, result in zip(code.nodes, results.tolist(), strict=False):
        effects[node.op] = effects.get(node.op, 0.0) + abs(result - float(results[-1]))
    return effects
