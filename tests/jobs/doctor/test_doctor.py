import tomllib
from collections import OrderedDict

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from samples import ROOT, write

from verifier.base.extras import install_command
from verifier.jobs.doctor import (
    device_canaries,
    examination,
    host_canaries,
    installation,
    kernel_canaries,
    solve_canaries,
)
from verifier.runtime import compile_cache
from verifier.runtime.backend import choose_backend
from verifier.runtime.numpy_backend import NumpyBackend
from verifier_kernels import checks, jax_ops


def outcomes(report):
    return {(device["name"], one["name"]): one for device in report["devices"] for one in device["canaries"]}


@pytest.fixture
def without_solves(monkeypatch):
    monkeypatch.setattr(solve_canaries, "CANARIES", ())


def test_every_remedy_holds_here(cli):
    run = cli("doctor", "--json", "--backend", "cpu")
    assert [one for one in outcomes(run.report).values() if one["verdict"] != "pass"] == []
    assert (run.code, run.report["schema"], run.report["verdict"]) == (0, "verifier.doctor.v1", "pass")
    assert {("cpu:0", "written_order"), ("cpu:0", "stiff_decay"), ("host", "weak_key")} <= outcomes(
        run.report
    ).keys()
    assert ("fused:cpu", "known_solve") in outcomes(run.report)
    assert run.report["versions"]["numpy"] == np.__version__ and run.report["cache"]["programs"] > 0
    assert "reads subnormals as zero" in run.report["devices"][1]["traps"]
    assert " ".join(run.report) == "schema verdict exit_code versions extras reader cache devices notes"
    assert {" ".join(device) for device in run.report["devices"]} == {"name kind canaries free_bytes traps"}


def test_a_missing_compiler_is_a_note_and_a_broken_one_an_error(cli, monkeypatch):
    monkeypatch.setattr(examination, "_on_platform", lambda _: [])
    monkeypatch.setenv("CC", "no-such-compiler")
    run = cli("doctor", "--json", "--backend", "cpu")
    assert (run.code, "no no-such-compiler" in run.report["notes"][0]) == (0, True)
    monkeypatch.setenv("CC", "false")
    run = cli("doctor", "--json", "--backend", "cpu")
    assert (run.code, outcomes(run.report)["fused:cpu", "known_solve"]["verdict"]) == (1, "error")


def test_each_missing_extra_has_its_command(cli, monkeypatch, without_solves):
    offered = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert installation.EXTRAS.keys() == offered.keys() - {"all", "test", "lint", "bench"}
    monkeypatch.setattr(installation, "version_of", lambda name: None)
    monkeypatch.setattr(examination.scanner, "AVAILABLE", False)
    run = cli("doctor", "--backend", "numpy")
    assert run.code == 0 and "install a C compiler" in run.out
    assert all(install_command(extra) in run.out for extra in installation.EXTRAS)


@pytest.mark.parametrize(("setting", "words"), [("off", "is off"), ("a_file", "set VERIFIER_CACHE")])
def test_a_cache_that_is_not_used_says_why(setting, words, monkeypatch):
    write("a_file", "")
    monkeypatch.setenv("VERIFIER_CACHE", setting)
    assert words in installation.cache().problem


@pytest.mark.parametrize(
    ("canary", "owner", "name", "broken"),
    [
        ("subnormals", jax_ops._JaxOps, "unsafe", lambda _, values: jnp.zeros(values.shape[1], bool)),
        ("integer_wrap", checks, "_may_wrap", lambda ops, values, _: values[0] != values[0]),
        ("row_sums", checks, "rounded_sums", lambda _, terms: (terms.sum(0), terms[0] != terms[0])),
        ("nan_among_many", jax_ops._JaxOps, "bounds", lambda _, x: (jnp.nanmin(x, 0), jnp.nanmax(x, 0))),
        ("real_device", jax_ops._JaxOps, "unsafe", lambda _, values: jnp.ones(values.shape[1], bool)),
    ],
)
def test_a_canary_dies_without_its_remedy(canary, owner, name, broken, monkeypatch):
    monkeypatch.setenv("VERIFIER_CACHE", "off")
    monkeypatch.setattr(compile_cache, "_loaded", OrderedDict())
    monkeypatch.setattr(owner, name, broken)
    assert getattr(kernel_canaries, canary)(choose_backend("cpu"))


def test_a_function_that_the_compiler_gets_wrong_is_named(monkeypatch):
    """As jaxlib 0.10 and 0.11 do to the arctangent, with vectors of 512 bits."""
    monkeypatch.setenv("VERIFIER_CACHE", "off")
    monkeypatch.setattr(compile_cache, "_loaded", OrderedDict())
    monkeypatch.setattr(device_canaries, "_FUNCTIONS", [("arcsin", "arctan")])
    monkeypatch.setattr(jnp, "arctan", lambda x: jnp.atan(x).at[4:8].set(0))
    assert device_canaries.functions(jax.devices("cpu")[0]) == "these differ from NumPy's: arctan"


def test_the_solves_canaries_die_of_wrong_solutions():
    solution = solve_canaries.solve_members(NumpyBackend(""))
    assert [canary(solution) for canary in solve_canaries.CANARIES] == [None] * 5
    solution.values[:] += 1e-5
    solution.success[:] = True
    assert all(canary(solution) for canary in solve_canaries.CANARIES)


@pytest.mark.parametrize(("canary", "code"), [(lambda: "wrong", 2), (lambda: 1 / 0, 1)])
def test_one_dead_canary_is_no_pass(canary, code, cli, monkeypatch, without_solves):
    monkeypatch.setattr(host_canaries, "CANARIES", (*host_canaries.CANARIES, canary))
    run = cli("doctor", "--backend", "numpy")
    assert (run.code, "PASS" in run.out, "<lambda>: " in run.out) == (code, False, True)


@pytest.mark.parametrize(("has_plugin", "code"), [(True, 1), (False, 0)])
def test_a_gpu_must_start_if_its_plugin_is_installed(has_plugin, code, cli, monkeypatch, without_solves):
    if examination._jax_has_gpu():
        pytest.skip("this machine's GPU does start")
    monkeypatch.setattr(examination, "may_have_gpu", lambda: True)
    monkeypatch.setattr(examination, "_fused_on_gpus", lambda *_, **__: [])
    monkeypatch.setattr(examination, "examine_device", lambda _: examination.DeviceReport("cpu:0", "cpu", ()))
    monkeypatch.setattr(installation, "version_of", lambda name: "1" if has_plugin else None)
    run = cli("doctor", "--json")
    assert (run.code, ("gpu", "start") in outcomes(run.report)) == (code, has_plugin)
    assert has_plugin or install_command("cuda") in run.report["notes"][0]
