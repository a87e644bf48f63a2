"""A mechanism in a reactor, as a Model."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from verifier.base.digests import sha256_tag
from verifier.base.errors import VerifierError
from verifier.base.wording import quoted
from verifier.ir.algebra import times
from verifier.ir.blocks import Array, Assignment, Block, Origin, Table
from verifier.ir.expr import STATES, Across, Call, Expr, Name, Row, walk
from verifier.ir.model import Law, Model, Running, Species
from verifier.ir.tables import stacked
from verifier.models.mechanism.families import GIBBS, C, Family, families_of
from verifier.models.mechanism.reactor import ENTHALPY, HEAT_CAPACITY, PRODUCTION, RATES, D, Reactor
from verifier.models.mechanism.reading import read_gas
from verifier.models.mechanism.source import MechanismFile
from verifier.models.mechanism.start import MixtureStart
from verifier.models.mechanism.thermo import T, thermo_of

REACTORS = ("constant-volume", "constant-pressure")
ATOL_SCALE = 1e-6  # radicals decide an ignition while their mass fractions are still tiny


def load_mechanism(path: str, *, reactor: str) -> Model:
    if reactor not in REACTORS:
        raise VerifierError(f"there is no reactor {quoted(reactor)}", f"choose {' or '.join(REACTORS)}")
    source = MechanismFile(path)
    gas = read_gas(source)
    vessel = Reactor(
        molar_masses=gas.molecular_weights,
        thermo=thermo_of(gas),
        families=families_of(gas, gas.reactions()),
        constant_pressure=reactor == "constant-pressure",
    )
    names = tuple(gas.species_names)
    blocks = _blocks(vessel, source, names, gas.reaction_equations())
    mass_fractions = tuple(f"Y_{name}" for name in names)
    outputs: dict[str, Expr] = {
        "T": Name("T"),
        "P": Name("P"),
        **{f"X_{name}": Row("X", row) for row, name in enumerate(names)},
        **{name: Row(STATES.name, row) for row, name in enumerate(mass_fractions)},
    }
    return Model(
        name=os.path.splitext(os.path.basename(path))[0],
        path=path,
        hash=sha256_tag(source.document.content),
        fingerprint=_fingerprint(names, blocks),
        states=(*mass_fractions, "T"),
        parameters=("P" if vessel.constant_pressure else "D",),
        start=MixtureStart(vessel, names, gas.T, gas.P, gas.Y),
        blocks=blocks,
        rates=RATES,
        outputs={**outputs, "D": Name("D")},
        default_outputs=tuple(outputs),
        species=tuple(Species(name, name) for name in mass_fractions),
        laws=tuple(_element_laws(gas)),
        stiff=True,
        atol_scale=ATOL_SCALE,
        running=Running(
            linearize=partial(_linearize, vessel, blocks),
            lanes=16 if len(names) < 200 else 4,  # each lane holds several square matrices
        ),
    )


def _linearize(
    reactor: Reactor, blocks: Sequence[Block], t: Array, y: Array, p: Array, shift: Array
) -> Callable[[Array], Array]:
    # Imported late: only the diffrax engine loads JAX.
    from verifier.models.mechanism.jacobian import jacobian
    from verifier_kernels.kinetics.block_lu import factorise

    return factorise(shift[:, None, None] * np.eye(len(y)) - jacobian(reactor, blocks, y, p))


def _element_laws(gas: Any) -> Iterator[Law]:
    """Each element's mass fraction."""
    species = list(zip(gas.species(), gas.molecular_weights.tolist(), strict=True))
    for element, mass in zip(gas.element_names, gas.atomic_weights.tolist(), strict=True):
        weights = {
            f"Y_{one.name}": atoms * mass / molar_mass
            for one, molar_mass in species
            if (atoms := one.composition.get(element))
        }
        if weights:
            yield Law(f"element_{element}", weights)


def _fingerprint(names: Sequence[str], blocks: Sequence[Block]) -> str:
    """Of every formula, with its constants and index arrays."""
    digest = hashlib.sha256(repr(names).encode())
    places: dict[int, int] = {}
    for node in walk(*(block.formula for block in blocks if isinstance(block, Table))):
        places[id(node)] = len(places)
        parts: list[Any] = (
            [node.op, [places[id(arg)] for arg in node.args]] if isinstance(node, Call) else [node]
        )
        if isinstance(node, Across):
            parts += [type(node.operation).__name__, *vars(node.operation).values()]
        for part in parts:
            if isinstance(part, np.ndarray):
                digest.update(f"{part.dtype}{part.shape}".encode() + part.tobytes())
            else:
                digest.update(repr(part).encode())
    return digest.hexdigest()


class _Rows(Sequence[Origin]):
    """Origins, found on first use: their lines cost a slow parse that most runs never need."""

    def __init__(
        self, find: Callable[[], Sequence[Origin]], chosen: Sequence[int], names: Sequence[str] = ()
    ) -> None:
        self._find, self._chosen = find, chosen
        self.names = names  # of the rows as variables, by which two versions of a mechanism are matched

    @cached_property
    def _origins(self) -> list[Origin]:
        found = self._find()
        return [found[number] for number in self._chosen]

    def __len__(self) -> int:
        return len(self._chosen)

    def __getitem__(self, index: Any) -> Any:
        return self._origins[index]


def _blocks(
    reactor: Reactor, source: MechanismFile, names: Sequence[str], equations: Sequence[str]
) -> tuple[Block, ...]:
    def of_phase(text: str) -> Origin:
        return Origin(text, source.phase.path, source.phase.line)

    find_reactions = cache(partial(source.reactions, equations))
    find_species = cache(partial(source.species, names))

    def of_reactions(family: Family, quantity: str) -> _Rows:
        shown = [f"{quantity}[{equations[number]}]" for number in family.numbers]
        return _Rows(find_reactions, family.numbers, shown)

    def of_species(output: str, formula: Expr) -> Table:
        rows = _Rows(find_species, range(len(names)), [f"{output}[{name}]" for name in names])
        return Table(output, formula, rows)

    by_family = []
    for family in reactor.families:
        by_family += [
            Table(family.k.name, family.rate_constants(), of_reactions(family, "k")),
            Table(family.ratio.name, family.reverse_ratios(), of_reactions(family, "1/Kc")),
            Table(
                family.progress.name, times(family.k, family.imbalance()), of_reactions(family, "progress")
            ),
        ]
    balances = _Rows(lambda: [*find_species(), of_phase("the energy balance")], range(len(names) + 1))
    return (
        Assignment(T.name, Row(STATES.name, len(names)), of_phase("the temperature")),
        Table("density", stacked((reactor.density(), None)), [of_phase("the ideal gas law")]),
        Table("pressure", stacked((reactor.pressure(), None)), [of_phase("the ideal gas law")]),
        Assignment(D.name, Row("density", 0), of_phase("the density")),
        Assignment("P", Row("pressure", 0), of_phase("the pressure")),
        of_species("X", reactor.mole_fractions()),
        of_species(C.name, reactor.concentrations()),
        of_species(HEAT_CAPACITY.name, reactor.thermo.heat_capacity),
        of_species(ENTHALPY.name, reactor.thermo.enthalpy),
        of_species(GIBBS.name, reactor.thermo.gibbs),
        *by_family,
        of_species(PRODUCTION.name, reactor.production()),
        Table(RATES.name, reactor.balances(), balances),
    )
