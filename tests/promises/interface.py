"""Describes the interface of whichever `verifier` is imported, by public names and the command line only."""

import argparse
import enum
import inspect
import json
import re
import subprocess
import typing
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

from command_line import run

import verifier

# The rest of a Model is documented as private.
MODEL_ATTRIBUTES = ["hash", "name", "settings", "variables"]
PROTOCOLS = {"__bool__", "__enter__", "__exit__", "__getitem__", "__iter__", "__len__", "__str__"}
BASES = {"Exception", "int", "str", "tuple", *verifier.__all__}
# A report names these only if the process has loaded them.
OPTIONAL_KEYS = {"provenance.numpy", "provenance.scipy", "provenance.jax", "provenance.diffrax"}
JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}


def public_name(name):
    value = getattr(verifier, name)
    if name == "Model":
        return {"attributes": sorted(_attributes(value) & set(MODEL_ATTRIBUTES))}
    if isinstance(value, enum.EnumType):
        return {"bases": _bases(value), "values": {member.name: member.value for member in value}}
    if inspect.isclass(value):
        return _class(value)
    return signature(value)


def returned_classes():
    """Public functions return these, though `verifier` does not export them."""
    return {
        "chapman_jouguet": _class(type(verifier.chapman_jouguet((1, 0, 1), 25))),
        "riemann_solution": _class(type(verifier.riemann_solution((1, 0, 1), (0.125, 0, 0.1), [0.0], 0.2))),
    }


def _class(cls):
    attributes = _attributes(cls)
    methods = {name for name in attributes if callable(getattr(cls, name, None))}
    return {
        "bases": _bases(cls),
        **signature(cls),
        "attributes": sorted(attributes - methods),
        "methods": {name: signature(getattr(cls, name)) for name in sorted(methods - PROTOCOLS)},
        "protocols": sorted(methods & PROTOCOLS),
    }


def _bases(cls):
    return [base.__name__ for base in cls.__mro__[1:] if base.__name__ in BASES]


def _attributes(cls):
    names = set()
    for base in cls.__mro__:
        if base.__module__.startswith("verifier"):
            names.update(vars(base), inspect.get_annotations(base))
    if issubclass(cls, Exception):
        names.update(vars(cls("a cause", "a remedy")))
    return {name for name in names if not name.startswith("_") or name in PROTOCOLS}


def signature(function):
    """`keywords` has each default's repr, or None where the signature states no default."""
    positional, required, keywords = [], [], {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            keywords |= dict.fromkeys(_unpacked_keywords(function, parameter.annotation))
        elif parameter.kind is not parameter.VAR_POSITIONAL and name != "self":
            has_default = parameter.default is not parameter.empty
            if parameter.kind is not parameter.KEYWORD_ONLY:
                positional.append(name)
            if name.startswith("_"):
                continue
            if not has_default:
                required.append(name)
            if parameter.kind is not parameter.POSITIONAL_ONLY:
                keywords[name] = repr(parameter.default) if has_default else None
    return {"positional": _before_private(positional), "required": required, "keywords": keywords}


def _before_private(names):
    """No caller can give a later argument by position without giving the private one."""
    private = [place for place, name in enumerate(names) if name.startswith("_")]
    return names[: min(private, default=None)]


def _unpacked_keywords(function, annotation):
    if isinstance(annotation, str):
        annotation = eval(annotation, {**vars(typing), **inspect.unwrap(function).__globals__})
    [options] = typing.get_args(annotation)
    return sorted(options.__required_keys__ | options.__optional_keys__)


def command_names():
    [commands] = [action for action in _parser("verifier")._actions if action.nargs == argparse.PARSER]
    return list(commands.choices)


def program(invocation):
    """Of a module and perhaps its command, such as `verifier batch`."""
    actions = _parser(invocation)._actions
    flags = {flag: action for action in actions for flag in action.option_strings}
    unnamed = [action for action in actions if not action.option_strings]
    arguments = {f"argument {place}": action for place, action in enumerate(unnamed, 1)}
    required = [name for name, action in arguments.items() if action.nargs not in ("?", "*")]
    required += [flag for flag, action in flags.items() if action.required]
    return {"required": required} | {name: _argument(action) for name, action in (arguments | flags).items()}


def _parser(invocation):
    """The one that answers `--help`."""
    module, _, command = invocation.partition(" ")
    with patch.object(argparse.ArgumentParser, "print_help", autospec=True) as print_help:
        ended = run(f"{command} --help", module)
    assert ended.code == 0, ended.err
    return print_help.call_args.args[0]


def _argument(action):
    described = {"takes": 1 if action.nargs is None else action.nargs}
    if action.choices is not None:
        described["choices"] = list(action.choices)
    if isinstance(action, argparse._AppendAction):
        described["repeats"] = True
    if action.nargs != 0 and not isinstance(action.default, Path):
        described["default"] = repr(action.default)
    return described


def shipped_examples():
    folder = Path(import_module("verifier_configs").__path__[0])
    files = (path for path in folder.rglob("*") if path.suffix in (".json", ".mo", ".py", ".toml"))
    return sorted(path.relative_to(folder).as_posix() for path in files)


def outcome(command):
    ended = run(command)
    if not ended.out.startswith("{"):
        return {"exit": ended.code}
    return {"exit": ended.code, "json": json_keys(json.loads(ended.out))}


def json_keys(document):
    """Each with the type of its value, or None where only null was seen."""
    keys = {}
    for key, value in leaves_and_branches(document):
        key = re.sub(r"\[\d+]", "[]", key)
        if key not in OPTIONAL_KEYS and not key.endswith("[]"):
            keys[key] = keys.get(key) or JSON_TYPES.get(type(value))
    return keys


def leaves_and_branches(value, path=""):
    """Each value in a JSON document, with a path such as `files[0].verdict`."""
    children = {}
    if isinstance(value, dict):
        children = {f"{path}.{key}".removeprefix("."): child for key, child in value.items()}
    elif isinstance(value, list):
        children = {f"{path}[{place}]": child for place, child in enumerate(value)}
    for child_path, child in children.items():
        yield child_path, child
        yield from leaves_and_branches(child, child_path)


def c_library():
    ended = run("library built")
    assert ended.code == 0, ended.err
    table = subprocess.check_output(["nm", "-D", "--defined-only", "built/libveribiota_checks.so"], text=True)
    symbols = [line.split()[-1] for line in table.splitlines()]
    header = re.sub(r"/\*.*?\*/|//[^\n]*", "", Path("built/veribiota_checks.h").read_text(), flags=re.DOTALL)
    declarations = re.findall(r"typedef struct \{.*?\} \w+;|\w+ \w+\([^()]*\);", header, flags=re.DOTALL)
    return {
        "files": sorted(path.name for path in Path("built").iterdir()),
        "symbols": [symbol for symbol in symbols if not symbol.startswith("_")],
        "declarations": [" ".join(declaration.split()) for declaration in declarations],
    }
