"""From matched equations to a `Model`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from verifier.ir.blocks import Array, Assignment, Loop
from verifier.ir.expr import Name, Number
from verifier.ir.loops import Equation
from verifier.ir.model import Model, Running, Species
from verifier.models.modelica.flat import Flat, der, integral, refusal, underived
from verifier.models.modelica.start import ModelicaStart


def lower(
    flat: Flat,
    states: Sequence[str],
    matched: Mapping[str, Equation],
    blocks: Sequence[Assignment | Loop],
    *,
    path: str | None,
    digest: str,
    fingerprint: str,
    variables: Sequence[str] = (),
    workspace: Callable[[float, Array, Array], Array] | None = None,
) -> Model:
    _check_discrete(flat, states, matched, blocks)
    unknowns = [name for name, variable in flat.variables.items() if variable.kind == "unknown"]
    unknowns = [name for name in unknowns if not integral(name)]
    rates = sorted(filter(integral, {*states, *matched}))
    start = ModelicaStart(flat, states, matched, blocks)
    start.unset(())  # so that initial equations are refused now, if at all
    return Model(
        name=flat.name,
        path=path,
        hash=f"sha256:{digest}",
        fingerprint=fingerprint,
        states=tuple(states),
        parameters=flat.parameters,
        start=start,
        blocks=tuple(blocks),
        rates=tuple(Name(der(state)) for state in states),
        outputs={name: Name(name) for name in variables or (*unknowns, *rates, *flat.parameters)},
        default_outputs=tuple(unknowns),
        species=tuple(
            Species(name, name, Number(1.0)) for name in unknowns if flat.variables[name].is_non_negative
        ),
        running=Running(workspace=workspace),
    )


def _check_discrete(
    flat: Flat, states: Sequence[str], matched: Mapping[str, Equation], blocks: Sequence[Assignment | Loop]
) -> None:
    """A Boolean or Integer is lowered only where it is a plain function of the rest, with no memory."""
    looped = {name for block in blocks if isinstance(block, Loop) for name in block.outputs}
    for name in (*states, *matched):
        variable = flat.variables[underived(name)]
        if not variable.is_real and (
            name in states or name in looped or integral(name) or Name(name) not in matched[name][:2]
        ):
            raise refusal(
                variable.origin,
                f"the discrete variable {underived(name)} is in der(), in a loop, or not given directly",
                "give it an equation of its own that does not depend on it",
            )
