"""The shared rules of a file's rounding, against analytic answers."""

import numpy as np
import pytest

from verifier.results.precision import COARSEST_ROUNDING, FEWEST_DIGITS, Rounding, rounding_advice


@pytest.mark.parametrize(
    ("rounding", "values", "errors"),
    [
        (Rounding(), [1 / 3, 1e300], [0, 0]),
        (Rounding(digits=6), [1.0, 9.99999, -10.0, 1.5e-7, 0.0], [5e-6, 5e-6, 5e-5, 5e-13, 0]),
        (Rounding(digits=9, decimals=6), [1e-6, 123.456789, 12345.6789], [5e-7, 5e-7, 5e-5]),
        (Rounding(float32=True), [1.0, -3.0, 1 + 2**-30], [2**-24, 2**-23, 2**-24 + 2**-30]),
        (Rounding(digits=6, decimals=6, float32=True), [np.nan, np.inf, -np.inf], [0, 0, 0]),
    ],
)
def test_the_error_is_half_a_unit_in_the_last_place(rounding, values, errors):
    np.testing.assert_allclose(rounding.error(np.array(values)), errors, rtol=1e-14, atol=0)


@pytest.mark.parametrize("digits", [6, 9, 12])
def test_the_bound_holds_and_is_nearly_reached(digits):
    random = np.random.default_rng(digits)
    values = random.uniform(-1, 1, 2000) * 10.0 ** random.integers(-20, 20, 2000)
    saved = np.array([float(f"{value:.{digits}g}") for value in values])
    shares = abs(saved - values) / Rounding(digits).error(saved)
    assert 0.99 < shares.max() <= 1


def test_the_coarsest_rounding_is_that_of_the_fewest_digits():
    values = np.linspace(1, 100, 1000)
    assert (Rounding(FEWEST_DIGITS).error(values) / values).max() == pytest.approx(COARSEST_ROUNDING)


def test_a_series_of_whole_numbers_is_exact_unless_the_writer_rounds_those_too():
    series = np.array([[1.0, 2.0], [1.0, 2.5]])
    np.testing.assert_allclose(Rounding(6).series_error(series), [[0, 0], [5e-6, 5e-6]])
    np.testing.assert_allclose(Rounding(6, keeps_integers=False).series_error(series), np.full((2, 2), 5e-6))
    assert Rounding(6).series_error(series[0]).tolist() == [0, 0]


def test_a_rounded_time_moves_a_curve_along_its_steeper_side():
    times = np.array([1.0, 2.0, 3.0, 3.0, 4.0])
    curves = np.array([-3 * times, [0, 1, 5, 100, 102]])  # the second one jumps at t = 3, which is no slope
    with np.errstate(all="ignore"):
        errors = Rounding(6).error_from_times(times, curves)
    np.testing.assert_allclose(errors, 5e-6 * np.array([[3, 3, 3, 3, 3], [1, 4, 4, 2, 2]]))


def test_the_advice_names_each_rounding():
    whose = [f"the run's {Rounding(8, decimals=6)}", f"the reference's {Rounding(float32=True)}"]
    assert rounding_advice(whose, "loosen --rtol") == (
        "the run's 6 decimals and the reference's float32 precision can explain that: "
        "save more digits, or loosen --rtol"
    )
