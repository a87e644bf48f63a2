"""Which of each tier's values are compared, matched by name and put in evaluation order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from verifier.base.errors import VerifierError
from verifier.base.spelling import match_names
from verifier.base.wording import exact, listed
from verifier.compare.rules import Rules
from verifier.ir.code import Node
from verifier.tiers.observer import UNWRITTEN
from verifier.tiers.other_version import OtherVersion
from verifier.tiers.program import TierProgram
from verifier.tiers.tier import States, Tier
from verifier_kernels.ops import Array


class ComparedVariable(NamedTuple):
    name: str
    entry: Node | None  # what it is in the model, if anything
    is_computed: bool  # by a block: no input, and no second name

    @property
    def is_input(self) -> bool:
        return self.entry is not None and self.entry.op != "out"


class TierSide:
    """A tier's rows, followed by the states and the parameters that it is given."""

    def __init__(self, tier: Tier, program: TierProgram) -> None:
        self.tier = tier
        is_exact = tier.is_built_in or (isinstance(tier, OtherVersion) and tier.tier.is_built_in)
        places = {name: row for row, name in enumerate(tier.names)}
        spelt = (
            {name: name for name in program.entries if name in places}
            if is_exact
            else match_names(program.entries, places)
        )
        self.named = {name: places[own] for name, own in spelt.items()}
        known = set(spelt.values())
        self.others = {name: row for name, row in places.items() if name not in known}
        width, states = len(places), len(program.model.states)
        self.rows = {Node("y", entry=row): width + row for row in range(states)}
        self.rows |= {
            Node("p", entry=row): width + states + row for row in range(len(program.model.parameters))
        }
        for name, row in self.named.items():  # a variable's own name comes before its others
            self.rows.setdefault(program.entries[name], row)

    def values(self, states: States, rows: Array, names: Sequence[str]) -> Array:
        out = self.tier.evaluate(states)
        if rows.max() >= len(out):
            out = np.vstack([out, states.y, states.full_p])
        out = out if len(rows) == len(out) and (rows == np.arange(len(out))).all() else out[rows]
        if not self.tier.is_built_in and (unwritten := out.view(np.int64) == UNWRITTEN).any():
            state = int(unwritten.any(axis=0).argmax())
            t = exact(float(states.t[state]))
            left = [name for name, lacks in zip(names, unwritten[:, state], strict=True) if lacks]
            raise VerifierError(
                f"the tier {self.tier.label} left {listed(left)} unwritten at t={t}",
                "write every variable into out, or name the others with --variables",
            )
        return out


class Pairing:
    """States come first, since all follows from them. Then blocks, aliases and parameters."""

    def __init__(self, program: TierProgram, tiers: Sequence[Tier], rules: Rules, notes: list[str]) -> None:
        self.program = program
        self.sides = sides = [TierSide(tier, program) for tier in tiers]
        own = dict(zip(program.names, range(len(program.names)), strict=True))
        candidates = sorted(
            program.entries.items(),
            key=lambda item: (item[1].op != "y", item[0] not in own, item[1].op == "p"),
        )
        extra = [name for name in sides[0].others if name in sides[1].others]
        second = tiers[1].program.names if isinstance(tiers[1], OtherVersion) else ()
        added = [name for name in second if name not in program.entries and name not in extra]
        wanted = set(rules.chosen([*program.entries, *extra, *added], "the model"))
        wanted_entries = {program.entries[name] for name in wanted if name in program.entries}

        self.compared: list[ComparedVariable] = []
        # By the tier that lacks them. The model's variables are in evaluation order.
        self.missing: list[list[str]] = [[name for name in added if name in wanted], []]
        pairs: dict[tuple[int | None, ...], None] = {}
        for name, entry in candidates:
            if entry not in wanted_entries or not (name in own or any(name in side.named for side in sides)):
                continue
            pair = tuple(side.named.get(name, side.rows.get(entry)) for side in sides)
            if None not in pair and (pair not in pairs or name in own):
                self.compared.append(ComparedVariable(name, entry, name in own))
                pairs[pair] = None
            for lacking, row in zip(self.missing, pair, strict=True):
                lacking += [name] * (row is None and name in own)
        self.compared += [ComparedVariable(name, None, False) for name in extra if name in wanted]
        self.names = tuple(each.name for each in self.compared)
        self._rows = [np.array([self._row(side, each) for each in self.compared]) for side in sides]
        if all(each.is_input for each in self.compared):
            raise VerifierError(
                "the tiers have no computed variable in common, so there is nothing to compare",
                f"the model computes {listed(program.names) or 'none'}",
                path=program.model.path,
            )
        for side in sides:
            unknown = [name for name in side.others if name not in extra]
            if unknown and not isinstance(side.tier, OtherVersion):
                notes.append(f"only {side.tier.label} has {listed(unknown)}, so that is not compared")

    def values(self, states: States) -> list[Array]:
        """For each side, (compared, states)."""
        return [
            side.values(states, rows, self.names) for side, rows in zip(self.sides, self._rows, strict=True)
        ]

    @staticmethod
    def _row(side: TierSide, compared: ComparedVariable) -> int:
        if compared.entry is None:
            return side.others[compared.name]
        return side.named[compared.name] if compared.name in side.named else side.rows[compared.entry]
