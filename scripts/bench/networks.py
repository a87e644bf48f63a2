"""The mass-action networks of the benchmarks, as a model file for us and as SBML for the peer."""

from __future__ import annotations

import json
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Reaction(NamedTuple):
    """A species stands once for each molecule."""

    reactants: tuple[str, ...]
    products: tuple[str, ...]
    rate: float


class Network(NamedTuple):
    initial: dict[str, float]
    reactions: dict[str, Reaction]  # by the name of the rate constant
    times: np.ndarray
    peer_atol: float
    members: int

    @property
    def rates(self) -> dict[str, float]:
        return {name: reaction.rate for name, reaction in self.reactions.items()}

    def write_model(self, path: Path) -> Path:
        reactions = [
            {
                "name": f"r{number}",
                "in": Counter(reaction.reactants),
                "out": Counter(reaction.products),
                "rate": {"kind": "mass_action", "k": name},
            }
            for number, (name, reaction) in enumerate(self.reactions.items())
        ]
        model = {"id": path.stem, "species": list(self.initial), "initial": self.initial}
        model |= {"parameters": self.rates, "reactions": reactions}
        document = {"schema": "veribiota.model.v1", "hash": "sha256:pending", "meta": {}, "model": model}
        path.write_text(json.dumps(document))
        return path

    def sbml(self) -> str:
        import libsbml

        document = libsbml.SBMLDocument(2, 4)
        model = document.createModel()
        cell = model.createCompartment()
        cell.setId("cell"), cell.setSize(1)
        for name, value in self.initial.items():
            species = model.createSpecies()
            species.setId(name), species.setCompartment("cell"), species.setInitialAmount(value)
        for name, (reactants, products, rate) in self.reactions.items():
            parameter = model.createParameter()
            parameter.setId(name), parameter.setValue(rate)
            reaction = model.createReaction()
            reaction.setId(f"by_{name}")
            for side, create in ((reactants, reaction.createReactant), (products, reaction.createProduct)):
                for species, count in Counter(side).items():
                    reference = create()
                    reference.setSpecies(species), reference.setStoichiometry(count)
            reaction.createKineticLaw().setFormula("*".join([name, *reactants]))
        return libsbml.writeSBMLToString(document)


def cascade(levels: int, members: int) -> Network:
    """A stiff chain of enzymes. Each level's active form activates the next, and a phosphatase reverts it."""
    initial, reactions, kinase = {"signal": 0.2}, [], "signal"
    for level in range(levels):
        forms = {"rest": 1.0, "active": 0.0, "bound": 0.0, "phosphatase": 0.1, "held": 0.0}
        rest, active, bound, phosphatase, held = names = [f"{form}{level}" for form in forms]
        initial |= dict(zip(names, forms.values(), strict=True))
        reactions += _catalysed(kinase, rest, bound, active) + _catalysed(phosphatase, active, held, rest)
        kinase = active
    return Network(initial, _numbered(reactions), np.linspace(0, 200, 201), 1e-12, members)


def tangle(size: int, members: int) -> Network:
    """Reversible exchanges between random pairs, at rates over five decades: no structure for an LU."""
    random, names = np.random.default_rng(size), [f"s{number}" for number in range(size)]
    reactions = []
    for _ in range(3 * size // 2):
        a, b, c, d = random.choice(names, 4, replace=False).tolist()
        forward, backward = (10 ** random.uniform(-2, 3) * random.uniform(0.3, 3, 2)).tolist()
        reactions += [Reaction((a, b), (c, d), forward), Reaction((c, d), (a, b), backward)]
    initial = dict(zip(names, random.uniform(0.1, 2, size).tolist(), strict=True))
    return Network(initial, _numbered(reactions), np.linspace(0, 200, 201), 1e-12, members)


def _catalysed(enzyme: str, substrate: str, joined: str, product: str) -> list[Reaction]:
    return [
        Reaction((enzyme, substrate), (joined,), 1e3),
        Reaction((joined,), (enzyme, substrate), 1e3),
        Reaction((joined,), (enzyme, product), 1.0),
    ]


def _numbered(reactions: list[Reaction]) -> dict[str, Reaction]:
    return {f"k{number}": reaction for number, reaction in enumerate(reactions)}


NETWORKS = {
    "sir": Network(
        {"S": 999, "I": 1, "R": 0},
        {"beta": Reaction(("S", "I"), ("I", "I"), 3e-4), "gamma": Reaction(("I",), ("R",), 0.1)},
        np.linspace(0, 160, 201),
        1e-12,
        16384,
    ),
    "robertson": Network(
        {"A": 1, "B": 0, "C": 0},
        {
            "k1": Reaction(("A",), ("B",), 0.04),
            "k2": Reaction(("B", "B"), ("B", "C"), 3e7),
            "k3": Reaction(("B", "C"), ("A", "C"), 1e4),
        },
        np.r_[0, np.logspace(-5, 5, 200)],
        1e-14,
        8192,
    ),
    "cascade21": cascade(4, 4096),
    "cascade101": cascade(20, 512),
    "cascade501": cascade(100, 128),
    "tangle50": tangle(50, 1024),
    "tangle200": tangle(200, 128),
}
