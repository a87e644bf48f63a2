"""A program written against the release keeps working: today's interface holds all of the released one."""

import json
import shutil
from importlib.metadata import entry_points
from pathlib import Path

import interface
import pytest
from record import in_copy

import verifier

LISTED = json.loads(Path(__file__).with_name("released_interface.json").read_text())


def breaks(released, today, path=()):
    """Each way in which `today` takes something away. Additions are free, unless callers must give them."""
    key, place = path[-1] if path else None, " > ".join(path)
    if released is None:  # only the name was promised
        return []
    if isinstance(released, dict):
        found = [f"{place} > {name} is gone" for name in released if name not in today]
        for name in released.keys() & today.keys():
            found += breaks(released[name], today[name], (*path, name))
        return found
    if key == "required" and isinstance(released, list):
        return [f"{place}: {name} is new" for name in today if name not in released]
    if key == "positional":
        today = today[: len(released)]
    elif isinstance(released, list):
        return [f"{place}: {name} is gone" for name in released if name not in today]
    return [] if today == released else [f"{place} was {released}, and is {today}"]


@pytest.mark.parametrize("name", LISTED["names"])
def test_a_public_name_takes_the_same_arguments_and_has_the_same_parts(name):
    assert name in verifier.__all__
    assert breaks(LISTED["names"][name], interface.public_name(name)) == []


def test_exact_solutions_have_the_same_fields():
    assert breaks(LISTED["returned"], interface.returned_classes()) == []


@pytest.mark.parametrize("invocation", LISTED["programs"])
def test_a_command_has_the_same_flags_choices_and_defaults(invocation):
    assert breaks(LISTED["programs"][invocation], interface.program(invocation)) == []


@pytest.mark.parametrize("command", LISTED["examples"])
def test_a_command_gives_the_same_exit_code_and_json_keys(command):
    assert breaks(LISTED["examples"][command], in_copy(interface.outcome, command)) == []


def test_the_examples_still_ship():
    assert breaks(LISTED["shipped"], interface.shipped_examples()) == []


@pytest.mark.skipif(not (shutil.which("cc") and shutil.which("nm")), reason="cc or nm is not installed")
def test_the_c_library_has_the_same_files_symbols_and_declarations():
    assert breaks(LISTED["c"], interface.c_library()) == []


@pytest.mark.parametrize(
    ("group", "name"), [("console_scripts", "verifier"), ("pytest11", "verifier.pytest_plugin")]
)
def test_an_installed_entry_point_loads(group, name):
    if not entry_points(group="console_scripts", name="verifier"):
        pytest.skip("the package is not installed")
    assert entry_points(group=group)[name].load()


def scale(values, factor=2, *, exact=False): ...


@pytest.mark.parametrize(
    ("later", "is_compatible"),
    [
        (lambda values=(), factor=2, exact=False, offset=0: None, True),
        (lambda values, offset=0, factor=2, *, exact=False: None, False),
        (lambda numbers, factor=2, *, exact=False: None, False),
        (lambda values, /, factor=2, *, exact=False: None, False),
        (lambda values, *, factor=2, exact=False: None, False),
        (lambda values, factor=3, *, exact=False: None, False),
        (lambda values, factor=2: None, False),
        (lambda values, factor=2, *, exact=False, offset: None, False),
    ],
)
def test_the_comparison_tells_additions_from_breaks(later, is_compatible):
    assert (breaks(interface.signature(scale), interface.signature(later)) == []) == is_compatible
