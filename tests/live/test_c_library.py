"""`verifier library`, and programs in C, C++, Fortran and Python that use what it builds."""

import ctypes
import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from c_library import CLIENTS, compiled, compiler, evaluate
from samples import invariant, positivity, write
from signing_samples import OTHER_KEY, document, entry, signed

from verifier.cli.main import main
from verifier.live.library import CRATE_LIBRARY, HEADER, LIBRARY

pytestmark = pytest.mark.slow

JWKS, PLAIN, SIGNED = map(json.dumps, ({"keys": [entry()]}, document(), signed()))
INITIAL = json.dumps(document(positivity(), invariant(value=0, baseline="initial")))
WARNINGS = ("-Wall", "-Wextra", "-Werror")


def build(folder, flags="", **attributes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", compiler("gcc"))
        patch.setenv("CFLAGS", " ".join([*WARNINGS, flags]))
        for name, value in attributes.items():
            patch.setattr(sys, name, value)
        assert main(["library", str(folder)]) == 0
    return Path(folder).absolute()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A user's own flags must not change the arithmetic."""
    return build(tmp_path_factory.mktemp("library") / "a folder", "-Ofast -ffast-math -march=native")


@pytest.fixture
def library(folder):
    loaded = ctypes.CDLL(str(folder / CRATE_LIBRARY))
    yield loaded
    loaded.veribiota_checks_free()


def linking(folder, name="veribiota_checks"):
    return f"-I{folder}", f"-L{folder}", f"-Wl,-rpath,{folder}", f"-l{name}", "-lm", "-pthread"


def output(*command, **options):
    run = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert run.returncode == 0, run.stdout + run.stderr[-3000:]
    return run.stdout


@pytest.mark.parametrize("sanitizer", [None, "address,undefined,float-cast-overflow", "thread"])
def test_a_c_client(folder, sanitizer):
    flags = [f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all"] if sanitizer else []
    folder = build("sanitized", " ".join(flags)) if sanitizer else folder
    client = compiled("gcc", CLIENTS / "client.c", *WARNINGS, *flags, *linking(folder))
    command = [client, JWKS, SIGNED, INITIAL]
    unrandomised = ["setarch", platform.machine(), "-R"]  # older sanitizers need that on newer kernels
    if sanitizer and shutil.which("setarch") and not subprocess.run([*unrandomised, "true"]).returncode:
        command = [*unrandomised, *command]
    assert output(*command) == "ok\n"


def test_a_cpp_client_links_by_veribiotas_own_name(folder):
    arguments = CLIENTS / "client.cpp", "-std=c++17", *WARNINGS, *linking(folder, "biosim_checks")
    assert output(compiled("g++", *arguments), PLAIN) == "4 0.25\n"


def test_a_fortran_client_that_traps_exceptions(folder):
    flags = "-std=f2018", "-ffpe-trap=invalid,zero,overflow"
    client = compiled("gfortran", CLIENTS / "client.f90", *flags, *linking(folder))
    assert output(client, PLAIN) == "0 F F 0.0\n2 T T 2.0\n2 F T Inf\n"


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="counts calls of glibc's allocator")
def test_evaluating_allocates_nothing(folder):
    client = compiled("gcc", CLIENTS / "allocations.c", f"-I{folder}", "-pthread", "-ldl")
    assert output(client, folder / LIBRARY, INITIAL) == "0 allocations, 2 violations\n"


@pytest.mark.parametrize(
    ("jwks", "checks", "mode", "message"),
    [
        (JWKS, json.dumps(signed(key=OTHER_KEY)), 2, "was not made by the key"),
        (JWKS, json.dumps(signed() | {"checks": [positivity()]}), 0, "differs from what was signed"),
        (None, SIGNED, 1, "public keys"),
        (None, PLAIN, 3, "the signature mode is 3"),
        (None, "", 0, "empty"),
        (None, json.dumps(document(invariant({"A": 1}))), 0, "which column"),
    ],
    ids=["forged", "changed", "no keys", "no such mode", "empty", "no order"],
)
def test_a_failed_init_says_why(library, capfd, jwks, checks, mode, message):
    assert library.veribiota_checks_init(jwks and jwks.encode(), checks.encode(), mode) == -1
    assert evaluate(library, 0, conc=[9, 1, 0])[0] == -1
    out, err = capfd.readouterr()
    assert (out, message in err, "Traceback" in err) == ("", True, False)


def test_the_hosts_folder_and_environment_do_not_choose_the_loader(library, monkeypatch, capfd):
    write("verifier/__init__.py", "raise SystemExit(1)")
    monkeypatch.setenv("PYTHONPATH", os.getcwd())
    monkeypatch.setenv("PYTHONHOME", "/no/such/folder")
    assert library.veribiota_checks_init(JWKS.encode(), SIGNED.encode(), 1) == 0
    assert evaluate(library, 2, counts=[9, 1, 1]) == (2, (2, False, True, 1, 0.1))
    assert capfd.readouterr() == ("", "")


def test_a_bundle_larger_than_the_sockets_buffer(library):
    names = [f"species_{number}" for number in range(20_000)]
    body = document(invariant(dict.fromkeys(names, 1), baseline=20_000), species=names)
    assert library.veribiota_checks_init(None, json.dumps(body).encode(), 0) == 0
    assert [evaluate(library, 0, conc=[value] * 20_000)[0] for value in (1, 2)] == [0, 2]


def test_a_library_whose_python_is_broken_or_gone_refuses(capfd):
    python = Path(write('odd "name\\/python', f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')).absolute()
    python.chmod(0o755)
    library = ctypes.CDLL(str(build("built", executable=str(python)) / LIBRARY))
    python.write_text("#!/bin/sh\n")
    assert library.veribiota_checks_init(None, (PLAIN + " " * 2**22).encode(), 0) == -1
    python.unlink()
    assert library.veribiota_checks_init(None, PLAIN.encode(), 0) == -1
    assert capfd.readouterr().err.count("run `verifier library` again") == 2


@pytest.mark.parametrize(("name", "value"), [("CC", "/no/compiler"), ("CFLAGS", "--no-such-flag")])
def test_a_build_that_fails_keeps_the_old_files(cli, monkeypatch, name, value):
    old = Path(write(f"built/{HEADER}", "old"))
    monkeypatch.setenv(name, value)
    done = cli("library", "built")
    assert (done.code, "C compiler" in done.err) == (1, True)
    assert (os.listdir("built"), old.read_text()) == ([HEADER], "old")
