import hashlib
from pathlib import Path

import numpy as np
import pytest
from sbml_samples import (
    COMP,
    DECAY,
    assign,
    at_start,
    compartment,
    document,
    element,
    external,
    function,
    initially,
    line_of,
    load,
    math,
    parameter,
    rate,
    reaction,
    reference,
    species,
    submodel,
)

import verifier
from verifier.base.errors import VerifierError
from verifier.ir.evaluation import evaluate

T = np.linspace(0, 2, 5)


def solved(text, *variables, **solver):
    solution = verifier.solve(load(text), T, variables=list(variables), **solver or {"backend": "numpy"})
    assert solution.success, solution.reason
    return solution.values.T


def close_to(*rows):
    return pytest.approx(np.array([row + 0 * T for row in rows]), rel=1e-6, abs=1e-8)


def test_a_growing_compartment_dilutes_all_that_no_rule_holds(solver):
    text = document(
        compartment(size=2, constant=False),
        species("A", 6),
        species("fixed", initialConcentration=3, constant=True),
        species("ruled", 4),
        parameter("slope"),
        rate("c", "1"),
        rate("ruled", "1"),
        assign("slope", "rateOf(A)"),
        reaction("J", "A", "", "A*c"),
    )
    size, amount = 2 + T, 6 * np.exp(-T)
    assert solved(text, "amount(A)", "A", "fixed", "amount(ruled)", "slope", "J", **solver) == close_to(
        amount, amount / size, 6 / size, (2 + T) * size, -amount / size - amount / size**2, amount
    )


def test_conversion_factors_boundaries_and_variable_stoichiometry():
    text = document(
        compartment(),
        species("source", 2, boundaryCondition=True),
        species("A", 0),
        species("B", 0, conversionFactor="own"),
        parameter("common", 3, True),
        parameter("own", 5, True),
        assign("n", "time"),
        reaction(
            "J", "source", reference("A", 2) + reference("A") + reference("B", None, False, id="n"), "source"
        ),
        conversionFactor="common",
    )
    assert solved(text, "source", "A", "B", "n") == close_to(2, 18 * T, 5 * T**2, T)
    model = load(text)
    assert model.closed == ("A",)
    assert {name: evaluate(change, {"common": 7.0}, np) for name, change in model.reactions[0].items()} == {
        "A": 21
    }


@pytest.mark.parametrize(("count", "total"), [("2*time", T**2), ('<cn type="rational">1<sep/>4</cn>', T / 4)])
def test_level_2_stoichiometry_math_and_a_compartment_of_no_dimensions(count, total):
    product = element("speciesReference", element("stoichiometryMath", math(count)), species="A")
    parts = compartment(size=None, spatialDimensions=0), species("A", 0), reaction("J", "", product, "1")
    assert solved(document(*parts, level=2, version=4), "A") == close_to(total)


def test_a_short_pulse_is_not_stepped_over(solver):
    text = document(parameter("x", 0), rate("x", "piecewise(1e6, abs(time - 1.25) < 5e-7, 0)"))
    assert solved(text, "x", **solver) == close_to(1.0 * (T > 1.25))


def test_agrees_with_roadrunner():
    roadrunner = pytest.importorskip("roadrunner")
    text = document(
        function("hill", "lambda(s, n, s^n / (1 + s^n))"),
        compartment(constant=False),
        compartment("d", 0.3),
        species("A", initialConcentration=3),
        species("B", compartment="d", hasOnlySubstanceUnits=True),
        parameter("k", 2, True),
        initially("B", "k * A"),
        assign("c", "2 + sin(3 * time)"),
        reaction("J", reference("A", 2), "B", "k * hill(A, 2.5) * c", {"k": 0.7}),
        reaction("K", "B", "A", "piecewise(k * B, time > 0.7, J / 3)"),
    )
    runner = roadrunner.RoadRunner(text)
    runner.integrator.relative_tolerance, runner.integrator.absolute_tolerance = 1e-11, 1e-13
    variables = ["[A]", "B", "[B]", "J", "K"]
    assert solved(text, *variables) == close_to(*np.array(runner.simulate(0, 2, 5, variables)).T)


def test_names_of_species():
    names = "A", "[A]", "amount(A)"
    assert at_start(load(document(*DECAY)), *names) == [3, 3, 6]
    assert at_start(load(document(*DECAY), amounts=True), *names) == [6, 3, 6]
    assert at_start(load(document(*DECAY), amounts=True), *names, given={"A": 8}) == [8, 4, 8]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, [6, 8, 30, 3]),
        ({"c": 3}, [6, 12, 20, 3]),
        ({"A": 1}, [2, 8, 10, 1]),
        ({"[A]": 1, "c": 4, "amount(C)": 2}, [4, 2, 10, 2]),
        ({"amount(A)": 1, "J.k": 4}, [1, 8, 5, 4]),
        ({"x": 7}, [6, 8, 7, 3]),
    ],
)
def test_initial_assignments_see_what_is_set(given, expected):
    parts = species("C", initialConcentration=4), parameter("x", 0, True), initially("x", "10 * A")
    assert (
        at_start(load(document(*DECAY, *parts)), "amount(A)", "amount(C)", "x", "J", given=given) == expected
    )


def test_what_a_rule_defines_is_shown_and_cannot_be_set():
    model = load(document(*DECAY, parameter("x"), parameter("y", 1), assign("x", "A")))
    assert model.default_outputs == ("A", "B", "x")
    assert {*model.settings} == {"c", "y", "J.k", "A", "[A]", "amount(A)", "B", "[B]", "amount(B)"}


def test_blocks_keep_their_text_and_line():
    text = document(*DECAY)
    assert {block.origin[:3] for block in load(text).rate_blocks} == {
        ("A = amount(A) / c", "m.xml", line_of(text, 'id="A"')),
        ("J = k * A * c", "m.xml", line_of(text, "<kineticLaw")),
        ("d(amount(A))/dt = -J", "m.xml", line_of(text, 'id="A"')),
        ("d(amount(B))/dt = J", "m.xml", line_of(text, 'id="B"')),
    }


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: text.encode("latin-1"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: f"\n \n{text}".encode(),
        lambda text: text.partition("?>")[2].encode(),
    ],
)
def test_files_as_editors_save_them(save):
    data = save(document(*DECAY, name="décroissance"))
    model = load(data)
    assert at_start(model, "J") == [3]
    assert model.hash == f"sha256:{hashlib.sha256(data).hexdigest()}"


def composed(inner, **attributes):
    """A model that includes `inner` through a file in another folder."""
    Path("my parts").mkdir(exist_ok=True)
    Path("my parts/inner.xml").write_text(inner, encoding="utf-16")
    Path("my parts/middle.xml").write_text(
        document(submodel("b", "e"), root=COMP, after=external("e", "inner.xml"))
    )
    parts = parameter("slow", 4, True), submodel("a", "e", **attributes)
    return document(*parts, root=COMP, after=external("e", "my%20parts/middle.xml"))


def test_submodels_run_on_their_own_time():
    inner = document(*DECAY, parameter("age"), assign("age", "time"))
    decay = np.exp(-T / 8)
    found = solved(composed(inner, timeConversionFactor="slow"), "a__b__A", "a__b__age")
    assert found == close_to(3 * decay, T / 4)


def test_rate_of_is_refused_where_flattening_would_leave_it_on_the_outer_time():
    inner = document(*DECAY, parameter("v"), assign("v", "rateOf(A)"))
    assert at_start(load(composed(inner)), "a__b__v") == [-1.5]
    with pytest.raises(VerifierError, match=rf"inner.xml:{line_of(inner, '<assignmentRule')}: .*timeConv"):
        load(composed(inner, timeConversionFactor="slow"))


@pytest.mark.parametrize(
    ("inner", "cause"),
    [
        (document(*DECAY, parameter("f", 2, True), conversionFactor="f"), "conversionFactor of the model m"),
        (document(*DECAY, reaction("K", "B", "", "slow", {"slow": 2})), "local parameter slow hides"),
        (document(*DECAY[:3], version=1), "is Level 3 Version 1"),
    ],
    ids=["conversion factor", "hidden name", "version"],
)
def test_what_flattening_would_change_is_refused(inner, cause):
    with pytest.raises(VerifierError, match=cause):
        load(composed(inner, timeConversionFactor="slow"))


def replacing(name, submodel, target, **more):
    attributes = {"submodelRef": submodel, "idRef": target, **more}
    replaced = element("comp:replacedElement", **{f"comp:{key}": value for key, value in attributes.items()})
    return parameter(name, 1, content=element("comp:listOfReplacedElements", replaced))


def test_rate_of_a_variable_replaced_with_a_conversion_factor():
    Path("inner.xml").write_text(
        document(parameter("x"), parameter("v"), rate("x", "3"), assign("v", "rateOf(x)"))
    )
    parts = replacing("y", "a", "x", conversionFactor="f"), parameter("f", 10, True), submodel("a", "e")
    text = document(*parts, root=COMP, after=external("e", "inner.xml"))
    assert solved(text, "y", "a__v") == close_to(1 + 30 * T, 3)


def test_only_a_submodel_can_replace_a_submodel():
    text = composed(document(*DECAY)).replace(parameter("slow", 4, True), replacing("y", "a", "b"))
    with pytest.raises(VerifierError, match="submodel b"):
        load(text)


def test_a_fault_in_an_external_model_names_its_own_file_and_line():
    inner = document(*DECAY, element("algebraicRule", math("A - 1")))
    with pytest.raises(VerifierError, match="algebraic rule") as caught:
        load(composed(inner))
    assert Path(caught.value.path) == Path("my parts/inner.xml")
    assert caught.value.line == line_of(inner, "<algebraicRule")


def test_the_fingerprint_covers_external_files_and_amounts():
    inner = document(*DECAY)
    models = [load(composed(inner)), load(composed(inner), True), load(composed(inner.replace("0.5", "0.6")))]
    assert len({model.hash for model in models}) == 1
    assert len({model.fingerprint for model in models}) == 3
    assert load(composed(inner)).fingerprint == models[0].fingerprint
