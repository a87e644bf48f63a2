import json
import random
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from samples import SIR, bundle, invariant, network, reaction, results, write
from scipy.optimize import linprog

import verifier
from verifier.ir.conservation import conservation_laws


def laws_of(model):
    return [check["weights"] for check in verifier.derive(model)["checks"] if "weights" in check]


def test_enzyme_laws_are_the_non_negative_ones():
    binding, release = reaction({"E": 1, "S": 1}, {"ES": 1}, 1), reaction({"ES": 1}, {"E": 1, "P": 2}, 1)
    model = network({"E": 1, "S": 9, "ES": 0, "P": 0}, {}, binding, release)
    assert laws_of(model) == [{"E": 1, "ES": 1}, {"S": 2, "ES": 2, "P": 1}]


def test_decimal_stoichiometry_is_taken_as_written():
    model = network(
        {"A": 1, "B": 0}, {}, reaction({"A": 1}, {"B": 0.1}, 1), reaction({"B": 0.3}, {"A": 3}, 1)
    )
    assert laws_of(model) == [{"A": 1, "B": 10}]


def test_a_difference_that_starts_at_zero_is_checked_and_passes_rounding():
    model = network({"A": 1, "B": 1}, {}, reaction({"A": 1, "B": 1}, {}, 1))
    assert laws_of(model) == [{"A": 1, "B": -1}]
    assert verifier.batch(results([[1, 1], [0.3, 0.1 + 0.2]]), model=model)
    assert not verifier.batch(results([[1, 1], [0.3, 0.3 + 1e-9]]), model=model)


@pytest.mark.parametrize("seed", range(40))
def test_laws_are_a_basis_and_non_negative_where_possible(seed):
    rng = random.Random(seed)
    species = [f"X{index}" for index in range(rng.randint(2, 9))]
    reactions = [
        {
            name: Fraction(rng.choice([-2, -1, -1, 1, 1, 3]))
            for name in rng.sample(species, rng.choice([2, 2, min(3, len(species))]))
        }
        for _ in range(rng.randint(1, 6))
    ]
    changes = np.array([[float(change.get(name, 0)) for change in reactions] for name in species])
    laws = np.array([[law.get(name, 0) for name in species] for law in conservation_laws(species, reactions)])
    laws = laws.reshape(-1, len(species))
    assert not (laws @ changes).any()
    assert (
        len(laws)
        == np.linalg.matrix_rank(np.vstack([laws, 0 * changes.T]))
        == len(species) - np.linalg.matrix_rank(changes)
    )
    covered = laws[(laws >= 0).all(axis=1)].any(axis=0)
    for index in range(len(species)):
        bounds = [(int(other == index), None) for other in range(len(species))]
        possible = linprog(
            np.zeros(len(species)), A_eq=changes.T, b_eq=np.zeros(len(reactions)), bounds=bounds
        ).success
        assert covered[index] == possible


def test_written_bundle_checks_results_as_the_model_does(cli):
    assert cli("derive", SIR, "--out", "derived.json").code == 0
    model_hash = json.loads(Path("derived.json").read_text())["modelHash"]
    cases = [
        (results([[999, 1, 0], [990, 5, 5]], "good.jsonl", modelHash=model_hash), 0),
        (results([[999, 1, 0], [990, 5, 6]], "leak.jsonl"), 2),
        (results([[999, 1, 0], [990, 11, -1]], "sign.jsonl", "counts"), 2),
        (results([[999, 1, 0]], "other.jsonl", modelHash="sha256:00"), 1),
        (results([[999, 1]], "short.jsonl"), 1),
    ]
    for path, code in cases:
        assert [
            cli("batch", path, *flags).code for flags in (["--checks", "derived.json"], ["--model", SIR])
        ] == [code] * 2


def test_the_model_gives_a_bundle_its_order_and_species_may_override_it():
    model = network({"B": 1, "A": 0}, {}, reaction({"B": 1}, {"A": 2}, 1))
    assert verifier.batch(
        results([[1, 0], [0, 2]]), bundle(invariant({"A": 1, "B": 2}, baseline=2)), model=model
    )
    assert not verifier.batch("run.jsonl", model=model, species="A,B")


def test_a_model_without_initial_values_can_be_derived():
    path = network({}, {}, reaction({"A": 1}, {"B": 1}, 1), species=["A", "B"])
    assert laws_of(path) == [{"A": 1, "B": 1}]


def test_compartments_weigh_concentrations_and_not_counts():
    model = load_sbml_between_compartments()
    for key, rows, verdict in (
        ("conc", [6, 2], "pass"),
        ("conc", [6, 4], "fail"),
        ("counts", [6, 4], "pass"),
        ("counts", [6, 2], "fail"),
    ):
        assert verifier.batch(results([[10, 0], rows], key=key), model=model).verdict == verdict


def load_sbml_between_compartments():
    pytest.importorskip("libsbml")
    text = """<sbml xmlns="http://www.sbml.org/sbml/level2/version4" level="2" version="4"><model>
    <listOfCompartments><compartment id="c" size="1"/><compartment id="d" size="2"/></listOfCompartments>
    <listOfSpecies><species id="A" compartment="c" initialAmount="10"/>
    <species id="B" compartment="d" initialAmount="0"/></listOfSpecies>
    <listOfReactions><reaction id="r"><listOfReactants><speciesReference species="A"/></listOfReactants>
    <listOfProducts><speciesReference species="B"/></listOfProducts>
    <kineticLaw><math xmlns="http://www.w3.org/1998/Math/MathML"><ci>A</ci></math></kineticLaw>
    </reaction></listOfReactions></model></sbml>"""
    return verifier.load_model(write("two.xml", text))


def test_no_output_replaces_a_private_key(cli):
    verifier.keygen("lab", "lab.pem", "jwks.json")
    before = Path("lab.pem").read_bytes()
    run = cli("derive", SIR, "--out", "lab.pem")
    assert (run.code, "private key" in run.err, Path("lab.pem").read_bytes()) == (1, True, before)
