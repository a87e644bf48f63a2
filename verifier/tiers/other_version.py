"""A tier of another version of the model, at the first version's states."""

from __future__ import annotations

import numpy as np

from verifier.ir.blocks import Array
from verifier.ir.model import Model
from verifier.tiers.program import TierProgram
from verifier.tiers.tier import States, Tier, resolved


class OtherVersion(Tier):
    """States are matched by name. It has its own parameters, and its own start for the other states."""

    def __init__(self, tier: Tier, program: TierProgram, first: Model, start_time: float) -> None:
        self.program, self.tier, self._first, self._start_time = program, tier, first, start_time
        self.label, self.detail = f"{tier.label} of {program.model.path or program.model.name}", tier.detail
        self.is_built_in, self.may_reorder, self.source = tier.is_built_in, tier.may_reorder, tier.source
        rows = {program.entries[name]: row for row, name in enumerate(tier.names) if name in program.entries}
        offsets = {"y": len(tier.names), "p": len(tier.names) + len(program.model.states)}
        # What is a variable in one version may be an alias, a state or a parameter in the other.
        others = {
            name: offsets[node.op] + node.entry if node.op in offsets else rows[node]
            for name, node in program.entries.items()
            if name not in tier.names and (node.op in offsets or node in rows)
        }
        self.names, self._other_rows = (*tier.names, *others), list(others.values())

    def start(self, states: States) -> tuple[Array, Array]:
        """Its own initial values and parameters."""
        model = self.program.model
        given = {name: values for name, values in states.settings.items() if name in model.start.names}
        return resolved(model, given, self._start_time)

    def translated(self, states: States) -> States:
        model, first = self.program.model, self._first
        y, p = self.start(states)
        y = np.array(np.broadcast_to(y, (len(y), len(states))))
        p = np.array(np.broadcast_to(p, (len(p), max(p.shape[1], states.p.shape[1]))))
        pinned = tuple(name for name in states.pinned if name in model.parameters)
        theirs = dict(zip(first.states, states.y, strict=True))
        for row, name in enumerate(model.states):
            y[row] = theirs.get(name, y[row])
        for name in pinned:
            p[model.parameters.index(name)] = states.p[first.parameters.index(name)]
        return States(states.t, y, p, states.settings, pinned)

    def evaluate(self, states: States) -> Array:
        own = self.translated(states)
        out = self.tier.evaluate(own)
        return np.vstack([out, np.vstack([out, own.y, own.full_p])[self._other_rows]])

    def close(self) -> None:
        self.tier.close()
