"""Has Cantera parse a mechanism, and refuses what we do not evaluate.

The YAML is read here too, to check it before Cantera sees it and to find the lines that Cantera forgets.
"""

from __future__ import annotations

import hashlib
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import cantera

from verifier.base.errors import VerifierError, read_bytes
from verifier.base.text import decode
from verifier.base.wording import quoted
from verifier.ir.blocks import Origin
from verifier.models.mechanism import find_mechanism
from verifier.models.mechanism.rate_constants import RATE_LAWS
from verifier.models.mechanism.thermo import POLYNOMIALS

# Cantera's parser lets these stand in comments, and ruamel's does not.
_UNPRINTABLE = re.compile("[\x01-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_PHASES_KEY = re.compile(r"""phases(?<![\w-]phases)["']?\s*:""")  # letters first, which are quick to find
_PHASES_SECTION = re.compile(r"^phases:.*\n(?:(?:[ \t#-].*|\r?)\n)*", re.MULTILINE)


class YamlEntry(NamedTuple):
    """A YAML node. Looking up what is not there gives an empty entry at the same line."""

    path: str
    line: int | None
    node: Any = None

    def _value_if(self, kind: str) -> Any:
        return self.node.value if self.node is not None and self.node.id == kind else ""

    @property
    def text(self) -> str:
        return str(self._value_if("scalar"))

    def items(self) -> list[YamlEntry]:
        return [YamlEntry(self.path, node.start_mark.line + 1, node) for node in self._value_if("sequence")]

    def fields(self) -> dict[str, YamlEntry]:
        pairs = self._value_if("mapping")
        return {str(key.value): YamlEntry(self.path, key.start_mark.line + 1, node) for key, node in pairs}

    def field(self, key: str) -> YamlEntry:
        return self.fields().get(key, YamlEntry(self.path, self.line))

    def origin(self, text: str) -> Origin:
        if self.node is not None and self.node.start_mark.line + 1 == self.line:
            return Origin(text, self.path, self.line, self.node.start_mark.column + 1)
        return Origin(text, self.path, self.line)

    def error(self, cause: str, remedy: str) -> VerifierError:
        return VerifierError(cause, remedy, path=self.path, line=self.line)


class YamlFile:
    """Parsing a whole file here takes ten times as long as Cantera does, so it is put off until needed."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.content = read_bytes(path)
        if b"\0" in self.content:  # Cantera opens the file itself, and must see the text that is checked here
            raise VerifierError("it is not UTF-8 text", "save the mechanism as UTF-8", path=path)
        self.text = _UNPRINTABLE.sub("?", decode(self.content, "replace"))
        # Without escapes, a key that a search of the text does not find is not in the file.
        self.has_escapes = "\\" in self.text
        if (self.has_escapes or "extensions" in self.text) and "extensions" in self.root.fields():
            cause = "extensions are not supported: they run code that the file names"
            raise self.root.field("extensions").error(cause, "remove them and the reactions that use them")

    @cached_property
    def root(self) -> YamlEntry:
        return self._parse(self.text)

    @cached_property
    def phases(self) -> list[YamlEntry]:
        section = _PHASES_SECTION.search(self.text)
        if section and not self.has_escapes and len(_PHASES_KEY.findall(self.text)) == 1:
            try:
                alone = self._parse("\n" * self.text.count("\n", 0, section.start()) + section[0])
                return alone.field("phases").items()
            except VerifierError:
                pass  # the section may need the rest of the file, as it does if it has an alias
        return self.root.field("phases").items()

    def _parse(self, text: str) -> YamlEntry:
        from ruamel.yaml import YAML  # Cantera depends on it
        from ruamel.yaml.error import YAMLError

        try:
            return YamlEntry(self.path, None, YAML(typ="safe").compose(text))
        except (YAMLError, RecursionError) as problem:
            mark = getattr(problem, "problem_mark", None)
            cause = f"it is not valid YAML: {getattr(problem, 'problem', None) or problem}"
            remedy = "correct it, or convert a Chemkin file with Cantera's ck2yaml"
            raise VerifierError(cause, remedy, path=self.path, line=mark.line + 1 if mark else None) from None


class MechanismFile:
    """A file's first phase, and the sections that it takes its species and reactions from."""

    def __init__(self, path: str) -> None:
        self.document = YamlFile(path)
        if not self.document.phases:
            raise VerifierError("it defines no phases", "give a Cantera YAML mechanism", path=path)
        self.phase = self.document.phases[0]
        self._imported: dict[str, YamlFile] = {}
        self._reaction_sections = list(self._sections("reactions"))
        self._species_sections = list(self._sections("species"))

    def read_gas(self) -> Any:
        """The first phase, as a `cantera.Solution`."""
        self._require_lone_ideal_gas()
        try:
            with warnings.catch_warnings(action="ignore"):
                gas = cantera.Solution(self._fresh_path(), transport_model=None)
        except RuntimeError as problem:
            raise _in_our_words(str(problem), self.document.path) from None
        self._require_known_formulas(gas)
        return gas

    def _require_lone_ideal_gas(self) -> None:
        if (thermo := self.phase.field("thermo")).text != "ideal-gas":
            cause = f"the phase model {quoted(thermo.text)} is not supported"
            raise thermo.error(cause, "the first phase must be an ideal-gas")
        if (kinetics := self.phase.field("kinetics")).text not in ("gas", "bulk", "none", ""):
            raise kinetics.error(f"the kinetics model {quoted(kinetics.text)} is not supported", "use gas")
        for phase in self.document.phases:
            if "adjacent-phases" in phase.fields() or phase.field("kinetics").text in ("surface", "edge"):
                cause = f"the interface {quoted(phase.field('name').text)} is not supported"
                raise phase.error(cause, "remove it to solve the gas alone")

    def _require_known_formulas(self, gas: Any) -> None:
        for species in gas.species():
            if not isinstance(species.thermo, tuple(POLYNOMIALS)):
                model = species.input_data.get("thermo", {}).get("model")
                cause = f"the thermo model {quoted(model)} of {species.name} is not supported"
                raise self.species([species.name])[0].error(cause, "use NASA7 or NASA9")
        if gas.kinetics_model == "none" or not gas.n_reactions:
            cause = f"the phase {quoted(gas.name)} has no reactions"
            raise self.phase.error(cause, "give it `kinetics: gas` and some reactions")
        for index, reaction in enumerate(gas.reactions()):
            if reaction.reaction_type not in RATE_LAWS:
                equations = gas.reaction_equations()
                cause = f"the rate type {reaction.reaction_type} of {equations[index]} is not supported"
                remedy = "use Arrhenius, three-body, Lindemann, Troe or PLOG rates"
                raise self.reactions(equations)[index].error(cause, remedy)

    def _fresh_path(self) -> str:
        """The file's path, spelt in a way that depends on its content and that of its imports.

        Cantera caches parsed files by path and modification time, so it can miss an edit. It builds the path
        of an import from the importing file's, so the new spelling makes it read those again too.
        """
        digest = hashlib.sha256(b"".join(file.content for file in (self.document, *self._imported.values())))
        detour = "".join("./" if byte % 2 else ".//" for byte in digest.digest())
        folder, name = os.path.split(os.path.join(os.getcwd(), self.document.path))
        return f"{folder}/{detour}{name}"

    def _sections(self, key: str) -> Iterator[tuple[YamlFile, str]]:
        named: list[tuple[str, YamlEntry]] = []
        for item in self.phase.field(key).items():
            named += [(name, item) for name in item.fields()]
            if key == "reactions" and not item.fields():  # under `species`, a bare name is not a section
                named.append((item.text, item))
        if not named:
            yield self.document, key
        for name, item in named:
            file, _, section = name.rpartition("/")
            yield self._import(file, item), section

    def _import(self, name: str, item: YamlEntry) -> YamlFile:
        """Look where Cantera does: beside the importing file, then in the data folders."""
        if not name:
            return self.document
        if name not in self._imported:
            beside = os.path.join(os.path.dirname(self.document.path), name)
            path = beside if os.path.isfile(beside) else find_mechanism(os.path.expanduser(name))
            if path is None:
                raise item.error(f"cannot find {name}, which it imports", "put that file beside this one")
            self._imported[name] = YamlFile(path)
        return self._imported[name]

    def species(self, names: Sequence[str]) -> list[YamlEntry]:
        found: dict[str, YamlEntry] = {}
        for entry in _entries(self._species_sections):
            found.setdefault(entry.field("name").text, entry)
        return [found.get(name, self.phase) for name in names]

    def reactions(self, equations: Sequence[str]) -> list[YamlEntry]:
        """Each reaction's entry. Cantera keeps their order, but may skip those of undeclared species."""
        entries = _entries(self._reaction_sections)
        if len(entries) == len(equations):
            return entries
        rest = ((entry, _participants(entry.field("equation").text)) for entry in entries)
        return [
            next((entry for entry, names in rest if names == wanted), self.phase)
            for wanted in map(_participants, equations)
        ]


def _entries(sections: Sequence[tuple[YamlFile, str]]) -> list[YamlEntry]:
    return [entry for document, name in sections for entry in document.root.field(name).items()]


def _participants(equation: str) -> set[str]:
    words = re.sub(r"\(\+ *(\S+)\)", r" \1 ", equation).split()
    return {word for word in words if not re.fullmatch(r"[-+.\d]+(e[-+]?\d+)?|<?=>?", word)}


def _in_our_words(message: str, path: str) -> VerifierError:
    """Cantera's message without its banners and its excerpt of the file."""
    noise = re.compile(r"\*{5}|[|>]|\s*\^|\.\.\.|Error on line|\w+ thrown by ")
    words = " ".join(line.strip() for line in message.splitlines() if line and not noise.match(line))
    error = VerifierError(f"Cantera cannot load it: {words[:400].rstrip('. ')}", "correct the mechanism")
    place = re.search(r"Error on lines? (\d+)(?: and (?:line )?\d+)? of (.+?)(?: and line .*)?:\n", message)
    if place:
        error.line = int(place[1])
        if os.path.abspath(place[2]) != os.path.abspath(path):  # the fault is in an imported file
            path = os.path.abspath(place[2])
    return error.at(path)
