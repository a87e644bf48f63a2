import math

import pytest
from sbml_samples import assign, at_start, document, function, load, parameter


def value_of(formula, *parts):
    return at_start(load(document(parameter("x"), assign("x", formula), *parts)), "x")[0]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("plus() + times() + plus(2) + times(3)", 6),
        ("and() + 2*or() + 4*xor()", 1),
        ("xor(true, true, true) + 2*xor(true, true) + 4*not(0) + 8*and(3, 0.5)", 13),
        ("lt(1, 2, 3) + 2*lt(1, 3, 2) + 4*eq(2, 2, 2) + 8*geq(3, 3, 4) + 16*neq(1, 2)", 21),
        ("implies(false, false) + 2*implies(true, false) + 4*implies(true, true)", 5),
        ("piecewise(1, false, 2, true, 3, true, 4)", 2),
        ("piecewise(1, false, 4)", 4),
        ("piecewise(1, false)", math.nan),
        ("root(3, -8) + sqrt(16) + root(4, 81)", 5),
        ("root(4, -16)", math.nan),
        ("log(2, 8) + log10(1000) + ln(exponentiale)", 7),
        ("rem(-7, 2) + 10*quotient(-7, 2) + 100*rem(7, -2)", 69),
        ("floor(-1.5) + 10*ceil(-1.5) + 100*abs(-1)", 88),
        ("factorial(5) + factorial(0)", 121),
        ("min(3, 1, 2) + max(4) + max(1, 7, 2)", 12),
        ("sec(1) + 2*csc(1) + 4*cot(1)", 1 / math.cos(1) + 2 / math.sin(1) + 4 / math.tan(1)),
        ("sech(1) + 2*csch(1) + 4*coth(1)", 1 / math.cosh(1) + 2 / math.sinh(1) + 4 / math.tanh(1)),
        ("arcsec(2) + 2*arccsc(2) + 4*arccot(-1)", -math.pi / 3),
        ("arcsech(0.5) + 2*arccsch(2) + 4*arccoth(2)", math.acosh(2) + 2 * math.asinh(0.5) + 2 * math.log(3)),
        ("avogadro", 6.02214179e23),
        ("-INF", -math.inf),
        ("NaN", math.nan),
        ("<semantics><pi/><annotation>3</annotation></semantics>", math.pi),
        ("<apply><root/><cn>9</cn></apply>", 3),
        ("<apply><log/><cn>100</cn></apply>", 2),
        ("<apply><plus/><apply><plus/></apply><cn>1</cn><cn>2</cn></apply>", 3),
    ],
)
def test_mathml(formula, expected):
    assert value_of(formula) == pytest.approx(expected, rel=1e-14, nan_ok=True)


@pytest.mark.parametrize(
    ("number", "expected"),
    [
        ('<cn type="e-notation"> 1.1 <sep/> -7 </cn>', 1.1e-7),
        ('<cn type="e-notation"> 8.41 <sep/> 21 </cn>', 8.41e21),
        ('<cn type="rational"> 10000000000 <sep/> 3 </cn>', 10**10 / 3),
        ('<cn type="integer"> -9007199254740992 </cn>', -(2.0**53)),
        ("<cn> 0.30000000000000004 </cn>", 0.1 + 0.2),
        ("<cn> 5e-324 </cn>", 5e-324),
    ],
)
def test_numbers_keep_every_bit(number, expected):
    assert value_of(number) == expected


def test_functions_bind_their_own_arguments_in_any_order_of_definition():
    functions = function("f", "lambda(a, b, g(b, a) * a)"), function("g", "lambda(a, b, a - b)")
    assert value_of("f(b, a)", *functions, parameter("a", 2), parameter("b", 7)) == -35


def test_long_and_deep_formulas_need_no_recursion():
    assert value_of(f"<apply><plus/>{'<cn>1</cn>' * 5000}</apply>") == 5000
    assert value_of("<apply><minus/>" * 901 + "<cn>1</cn>" + "</apply>" * 901) == -1
