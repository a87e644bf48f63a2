"""`RuntimeChecks`, its jittable form, `ResultsWriter` and the Gillespie example."""

import ctypes.util
import io
import json
import math
import pickle
import platform
from pathlib import Path

import numpy as np
import pytest
from samples import ROOT, found, invariant, positivity, python, write
from signing_samples import OTHER_KEY, document, entry, key_set, saved, signed

import verifier
from verifier import Outcome, ResultsWriter, RuntimeChecks, SigMode, Snapshot, VerifierError
from verifier_configs import gillespie

JWKS = json.dumps({"keys": [entry()]})
SIR_CHECKS = ROOT / "configs" / "sir.checks.json"


def loaded(*checks, **more):
    live = RuntimeChecks()
    live.load_checks(json.dumps(document(*checks, **more)), SigMode.UNSIGNED)
    return live


@pytest.mark.parametrize(
    ("snapshot", "outcome"),
    [
        (Snapshot(1, conc=[9, 1, -0.0]), (1, False, False, 0, 0)),
        (Snapshot(np.float32(2), np.array([9, 1, 5], np.uint8)), (2, False, True, 5, 0.5)),
        (Snapshot(0, counts=(11.0, -1.0, 0.0), conc=[]), (0, True, True, 0, 0)),
        (Snapshot(0, counts=[9.5, 0.5, 0]), (0, False, False, 0, 0)),
        (Snapshot(0, [2**62, 11 - 2**62, 0], [np.float64(9), 1, 0]), (0, False, True, 1, 0.1)),
        (Snapshot(0, conc=np.ma.array([9, 1, 0], mask=[0, 0, 1])), (0, True, True, math.inf, math.inf)),
        (Snapshot(math.inf, conc=[9, 1, 0]), (math.inf, False, True, 0, 0)),
    ],
)
def test_outcomes(snapshot, outcome):
    result = pickle.loads(pickle.dumps(loaded())).evaluate(snapshot)
    assert (result, bool(result)) == (Outcome(*outcome), not outcome[2])


@pytest.mark.parametrize(
    "snapshot",
    [
        Snapshot(0.0),
        Snapshot(0.0, [], np.array([])),
        Snapshot(0.0, conc=[9.0, 1.0]),
        Snapshot(0.0, [9, 1, 0, 0], [9.0, 1.0, 0.0]),
        Snapshot(0.0, [9, True, 0]),
        Snapshot(0.0, [2**64, 10 - 2**64, 0]),
        Snapshot(0.0, conc=["9", "1", "0"]),
        Snapshot(0.0, conc=np.array([9, 1, 0], complex)),
        Snapshot(0.0, conc=np.array([[9.0], [1], [0]])),
        Snapshot(0.0, conc={9.0: 1, 1.0: 1, 0.0: 1}),
        Snapshot(0.0, counts=b"\x09\x01\x00"),
        Snapshot("0", conc=[9.0, 1.0, 0.0]),
    ],
)
def test_a_snapshot_that_cannot_be_checked_raises(snapshot):
    with pytest.raises(VerifierError):
        loaded().evaluate(snapshot)
    with pytest.raises(VerifierError):
        ResultsWriter(io.StringIO(), loaded()).write(snapshot)


def test_a_failed_load_leaves_nothing_loaded():
    checks = RuntimeChecks()
    checks.preload_jwks(JWKS)
    for body, mode, code in [(signed(key=OTHER_KEY), 2, 2), (document(), None, 5), (signed(), "soft", 1)]:
        checks.load_checks(json.dumps(signed()), "signed-enforced")
        assert checks.evaluate(Snapshot(0, [9, 1, 0]))
        with pytest.raises(VerifierError) as raised:
            checks.load_checks(json.dumps(body), mode)
        assert raised.value.exit_code == code
        with pytest.raises(VerifierError, match="no checks are loaded"):
            checks.evaluate(Snapshot(0, [9, 1, 0]))
    with pytest.warns(UserWarning, match="key set was not used"):
        checks.load_checks(json.dumps(document()), SigMode.UNSIGNED)
    with pytest.raises(VerifierError, match="public keys"):
        RuntimeChecks().load_checks(json.dumps(signed()), SigMode.SIGNED_SOFT)


def test_a_key_set_that_fails_to_load_does_not_turn_verification_off():
    checks = RuntimeChecks()
    checks.preload_jwks(JWKS)
    with pytest.raises(VerifierError):
        checks.preload_jwks("{")
    for body in (document(), signed()):
        with pytest.raises(VerifierError):
            checks.load_checks(json.dumps(body))


def test_only_a_return_to_the_first_time_takes_a_new_baseline():
    checks = loaded(invariant(baseline="initial"))
    steps = [(0, 5), (0, 6), (2, 5), (1, 7), (0, 9), (0, 5), (1, 9)]
    drifts = [checks.evaluate(Snapshot(t, [total, 0, 0])).max_abs_drift for t, total in steps]
    assert drifts == [0, 1, 0, 2, 0, 4, 0]


@pytest.mark.skipif((platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="x86's constants")
def test_another_rounding_mode_is_refused():
    checks, libm = loaded(), ctypes.CDLL(ctypes.util.find_library("m"))
    libm.fesetround(0x800)
    try:
        with pytest.raises(VerifierError, match="round to nearest"):
            checks.evaluate(Snapshot(0, [9, 1, 0]))
    finally:
        libm.fesetround(0)


def test_written_results_pass_signed_enforced():
    checks = RuntimeChecks()
    checks.preload_jwks(JWKS)
    checks.load_checks(Path(saved(signed())).read_bytes())
    with ResultsWriter("out/run.jsonl", checks) as writer:
        writer.write(Snapshot(0, conc=np.array([10 / 3, 20 / 3, 0])), member=np.int64(0), params={"k": 1})
        assert json.loads(Path("out/run.jsonl").read_text())["conc"] == [10 / 3, 20 / 3, 0]
        writer.write(Snapshot(0, counts=[9, 1, 0]), member="b")
    report = verifier.batch("out", "signed.json", jwks=key_set(), sig_mode="signed-enforced")
    assert (report.exit_code, report.summary.members) == (0, 2)
    with pytest.raises(VerifierError, match="cannot write"):
        ResultsWriter("out", checks)


def test_the_gillespie_example_stops_where_batch_finds_the_fault(capsys):
    assert gillespie.main(["--out", "good.jsonl"]) == 0
    assert gillespie.main(["--no-such-flag"]) == 1
    assert gillespie.main(["--out", "bad.jsonl", "--bug"]) == 2
    assert gillespie.main(["--jwks", write("jwks.json", JWKS)]) == 5
    report = verifier.batch(["good.jsonl", "bad.jsonl"], SIR_CHECKS)
    assert report.files[0].snapshots > 1000
    assert [found(report, 0), found(report, 1)] == [[], [("drift", report.files[1].snapshots)]]


def test_jax_is_not_imported():
    run = python("-X", "importtime", "-m", "verifier_configs.gillespie", text=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert (run.returncode, "verifier.live.tables" in imported, imported & {"jax", "jwt"}) == (0, True, set())


def test_a_diffrax_solve_halts_at_the_first_step_past_the_limit():
    import diffrax
    import jax

    checks = loaded(positivity(), invariant(value=1, baseline="initial"), invariant(strict=False))

    def solve(y0, leak):
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, y, args: jax.numpy.array([-1, 1 - leak, 0])),
            diffrax.Euler(),
            *(0.0, 8.0, 0.25, y0),
            event=diffrax.Event(checks.halt_condition(y0)),
        )
        return solution.ts[-1], solution.result == diffrax.RESULTS.event_occurred

    with jax.enable_x64(True):
        starts = np.array([[9.0, 1, 0], [20, 1, 0], [3, 1, 0], [-1, 1, 0]])
        ends, halted = jax.jit(jax.vmap(solve))(starts, np.array([0, 0.5, 0, 0]))
    assert (ends.tolist(), halted.tolist()) == ([8, 2.25, 3.25, 0], [False, True, True, True])


def test_the_jitted_form_sees_a_negative_subnormal_and_refuses_what_it_cannot_check():
    import jax

    halts = jax.jit(loaded().halt_condition())
    with jax.enable_x64(True):
        assert [bool(halts(0.0, np.array([10, tiny, 0]))) for tiny in (-5e-324, -0.0)] == [True, False]
        for state in (np.ones(2), np.ones((3, 1)), np.ones(3, np.float32)):
            with pytest.raises(VerifierError, match="the state has"):
                halts(0.0, state)
    with jax.enable_x64(False), pytest.raises(VerifierError, match="float64"):
        halts(0.0, np.ones(3))
    with pytest.raises(VerifierError, match="y0"):
        loaded(invariant(baseline="initial")).halt_condition()


def test_loading_warns_of_what_it_ignores():
    with pytest.warns(UserWarning, match="signature was not verified"):
        RuntimeChecks().load_checks(json.dumps(signed()))
    checks = RuntimeChecks()
    checks.preload_jwks(JWKS)
    with pytest.warns(UserWarning) as caught:
        checks.load_checks(json.dumps(signed(document(invariant(fatal=True)))))
    assert [str(one.message) for one in caught] == [
        "keys of a lin_invariant check that have no effect: fatal"
    ]


def test_a_row_beyond_the_default_order_gets_advice_that_live_checks_can_follow():
    with pytest.raises(VerifierError, match='bundle\'s "species"'):
        loaded().evaluate(Snapshot(0, [9, 1, 0, 0]))
