"""From what a scan found to a divergence, or to the reasons why agreement is not shown."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from verifier.base.errors import place
from verifier.base.findings import Finding
from verifier.base.tolerance import ulps_between
from verifier.base.wording import counted, exact, listed
from verifier.ir.blocks import Origin
from verifier.jobs.diverge.causes import likely_cause
from verifier.jobs.diverge.pairing import ComparedVariable, Pairing
from verifier.jobs.diverge.scan import DivergenceScanner, ScanResult, Spot
from verifier.report.divergence import Divergence
from verifier.tiers.other_version import OtherVersion
from verifier.tiers.program import TierProgram


def divergence_at(pairing: Pairing, spot: Spot) -> Divergence:
    program, compared = pairing.program, pairing.compared[spot.row]
    block, origin, made_by = _source(program, compared)
    others = [pairing.compared[row] for row in np.flatnonzero(spot.flags)[1:]]
    left, right = float(spot.left[spot.row]), float(spot.right[spot.row])
    return Divergence(
        *(block, compared.name, left, right, right - left, ulps_between(left, right), *origin, made_by),
        t=float(spot.state.t[0]),
        y=dict(zip(program.model.states, spot.state.y[:, 0].tolist(), strict=True)),
        state=spot.number,
        also=tuple(each.name for each in others if block is not None and _block(program, each) == block),
        cause=likely_cause(pairing, spot),
    )


def other_start(program: TierProgram, name: str, left: float, right: float, t: float) -> Divergence:
    """Two versions that differ only in an initial value."""
    text, why = f"the initial value of {name}", "the model's initial values"
    values = left, right, right - left, ulps_between(left, right)
    return Divergence(None, name, *values, text, program.model.path, None, None, why, t, {}, 0, (), None)


def context(pairing: Pairing, spot: Spot, at: str | None) -> Iterator[str]:
    """Notes that help to read a divergence."""
    program, compared = pairing.program, pairing.compared[spot.row]
    if at is not None:
        yield f"the state is that of {place(at, int(spot.state.lines[0]))}"
    for each, left, right in zip(pairing.compared, spot.left.tolist(), spot.right.tolist(), strict=True):
        if (
            each.entry is not None
            and each.entry.op == "p"
            and each != compared
            and exact(left) != exact(right)
        ):
            yield f"the parameter {each.name} is {exact(left)} on the left and {exact(right)} on the right"
    if compared.entry is None or not compared.is_computed:
        return
    before = set(program.names[: compared.entry.entry])
    if skipped := [
        name for name in dict.fromkeys(name for own in pairing.missing for name in own) if name in before
    ]:
        yield f"the cause may lie earlier, in what only one tier has: {listed(skipped, 4)}"
    if isinstance(other := pairing.sides[1].tier, OtherVersion):
        if pairing.missing[0]:
            yield f"only the other version has {listed(pairing.missing[0], 4)}"
        entry = other.program.entries.get(compared.name)
        if entry is not None and entry.op == "out":
            _, origin, _ = _source(other.program, compared._replace(entry=entry))
            yield f"in the other version, {place(origin.path or 'model', origin.line)}: {origin.text}"


def doubts(
    scanner: DivergenceScanner, outcome: ScanResult, are_random: bool, notes: list[str]
) -> Iterator[Finding]:
    """Why tiers that differ nowhere still do not pass."""
    pairing = scanner.pairing
    for side, lacking in zip(pairing.sides, pairing.missing, strict=True):
        if lacking:
            yield doubt(
                "not_compared",
                f"{side.tier.label} lacks {listed(lacking)}",
                "add what it lacks, or name what to compare with --variables",
                lacking[0],
            )
    numbers = np.broadcast_to(outcome.numbers, len(pairing.names))
    never = [
        name
        for name, *fine in zip(pairing.names, numbers, scanner.may_be_blank, strict=True)
        if not any(fine)
    ]
    remedy = "compare at other states, or declare it with --allow-non-finite"
    computed = [not each.is_input for each in pairing.compared]
    if not numbers[computed].any():
        yield doubt("non_finite", "no variable is a finite number on either side", "compare at other states")
    elif (spot := outcome.blank) is not None:
        name, t = pairing.names[spot.row], float(spot.state.t[0])
        text = f"{name} is {spot.left[spot.row]} on both sides at t={exact(t)}"
        text += f" (line {spot.state.lines[0]})" if spot.state.lines is not None else ""
        share = f"{outcome.blank_states:,} of {counted(outcome.states, 'state')}"
        if not are_random:
            yield doubt("non_finite", f"{text}, so {share} could not be compared in full", remedy, name, t)
        elif never:
            yield doubt("non_finite", f"at no state is {listed(never)} a finite number", remedy, never[0])
        else:  # a random state may well lie outside the model's domain
            notes.append(f"{share} could not be compared in full; first, {text}")


def doubt(kind: str, message: str, remedy: str, name: str = "tiers", t: float | None = None) -> Finding:
    return Finding(kind, "inconclusive", name, message, remedy, t=t)


def _block(program: TierProgram, compared: ComparedVariable) -> int | None:
    return program.step_of[compared.entry.entry].number if compared.is_computed and compared.entry else None


def _source(program: TierProgram, compared: ComparedVariable) -> tuple[int | None, Origin, str | None]:
    """The block, the equation, and what made one that has no line."""
    name, entry, is_computed = compared
    path = program.model.path
    if entry is None:
        return None, Origin(f"{name} is not in the model", path), "the tiers themselves"
    if entry.op != "out":
        kind = "state" if entry.op == "y" else "parameter"
        return None, Origin(f"{name} is a {kind}", path), f"the model's {kind}s"
    if not is_computed:
        return None, Origin(f"{name} = {program.names[entry.entry]}", path), "an alias"
    step = program.step_of[entry.entry]
    origin = step.origin(entry.entry)
    if origin.line is not None:
        return step.number, origin, None
    maker = f"the table {step.block.outputs[0]}" if step.has_rows else "the model's compiler"
    return step.number, origin, step.made_by or maker
