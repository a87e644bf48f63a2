"""A mechanism's text: what must be known before Cantera sees it, and the lines that Cantera does not keep."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import cantera

from verifier.base.errors import VerifierError, read_bytes
from verifier.ir.blocks import Origin

# Cantera's parser lets these stand in comments, and ruamel's does not.
_UNPRINTABLE = re.compile("[\x01-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_PHASES_KEY = re.compile(r"""phases(?<![\w-]phases)["']?\s*:""")  # letters first, which are quick to find
_PHASES_SECTION = re.compile(r"^phases:.*\n(?:(?:[ \t#-].*|\r?)\n)*", re.MULTILINE)


def find_mechanism(name: str) -> str | None:
    """The file of this name in Cantera's data folders."""
    paths = (os.path.join(folder, name) for folder in cantera.get_data_directories())
    return next((path for path in paths if os.path.isfile(path)), None)


class Entry(NamedTuple):
    """A YAML node. Looking up what is not there gives an empty entry at the same line."""

    path: str
    line: int | None
    node: Any = None

    @property
    def text(self) -> str:
        return str(self.node.value) if self.node is not None and self.node.id == "scalar" else ""

    def items(self) -> list[Entry]:
        nodes = self.node.value if self.node is not None and self.node.id == "sequence" else ()
        return [Entry(self.path, node.start_mark.line + 1, node) for node in nodes]

    def fields(self) -> dict[str, Entry]:
        pairs = self.node.value if self.node is not None and self.node.id == "mapping" else ()
        return {str(key.value): Entry(self.path, key.start_mark.line + 1, node) for key, node in pairs}

    def field(self, key: str) -> Entry:
        return self.fields().get(key, Entry(self.path, self.line))

    def refusal(self, cause: str, remedy: str) -> VerifierError:
        return VerifierError(cause, remedy, path=self.path, line=self.line)


class Document:
    """One file. Parsing all of it takes ten times as long as Cantera does, so that waits until needed."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.content = read_bytes(path)
        if b"\0" in self.content:
            raise VerifierError("it is not UTF-8 text", "save the mechanism as UTF-8", path=path)
        self.text = _UNPRINTABLE.sub("?", self.content.decode("utf-8-sig", errors="replace"))
        # Only an escape can spell a key without its letters.
        self.has_escapes = "\\" in self.text
        if (self.has_escapes or "extensions" in self.text) and "extensions" in self.root.fields():
            raise self.root.field("extensions").refusal(
                "extensions are not supported: they run code that the file names",
                "remove them and the reactions that use them",
            )

    @cached_property
    def root(self) -> Entry:
        return self._parse(self.text)

    @cached_property
    def phases(self) -> list[Entry]:
        section = _PHASES_SECTION.search(self.text)
        if section and not self.has_escapes and len(_PHASES_KEY.findall(self.text)) == 1:
            try:
                alone = self._parse("\n" * self.text.count("\n", 0, section.start()) + section[0])
                return alone.field("phases").items()
            except VerifierError:
                pass  # it may lean on the rest of the file, as an alias does
        return self.root.field("phases").items()

    def _parse(self, text: str) -> Entry:
        from ruamel.yaml import YAML  # Cantera depends on it
        from ruamel.yaml.error import YAMLError

        try:
            return Entry(self.path, None, YAML(typ="safe").compose(text))
        except (YAMLError, RecursionError) as problem:
            mark = getattr(problem, "problem_mark", None)
            raise VerifierError(
                f"it is not valid YAML: {getattr(problem, 'problem', None) or problem}",
                "correct it, or convert a Chemkin file with Cantera's ck2yaml",
                path=self.path,
                line=mark.line + 1 if mark else None,
            ) from None


class MechanismFile:
    """A file's first phase, and the sections that it takes its species and reactions from."""

    def __init__(self, path: str) -> None:
        self.document = Document(path)
        if not self.document.phases:
            raise VerifierError("it defines no phases", "give a Cantera YAML mechanism", path=path)
        self.phase = self.document.phases[0]
        self._imported: dict[str, Document] = {}
        self._reaction_sections = list(self._sections("reactions"))
        self._species_sections = list(self._sections("species"))

    @property
    def fresh_path(self) -> str:
        """The file's path, spelt in a way that depends on its content and that of its imports.

        Cantera keeps parsed files by path and modification time, so it can miss an edit. It spells the paths
        of the imports beside a file from that file's.
        """
        digest = hashlib.sha256(b"".join(file.content for file in (self.document, *self._imported.values())))
        detour = "".join("./" if byte % 2 else ".//" for byte in digest.digest())
        folder, name = os.path.split(os.path.join(os.getcwd(), self.document.path))
        return f"{folder}/{detour}{name}"

    def _sections(self, key: str) -> Iterator[tuple[Document, str]]:
        named = [
            (name, item)
            for item in self.phase.field(key).items()
            for name in (item.fields() or ([item.text] if key == "reactions" else ()))
        ]
        if not named:
            yield self.document, key
        for name, item in named:
            file, _, section = name.rpartition("/")
            yield (self._import(file, item) if file else self.document), section

    def _import(self, name: str, item: Entry) -> Document:
        """Found as Cantera finds it: beside the importing file, then in the data folders."""
        if name not in self._imported:
            beside = os.path.join(os.path.dirname(self.document.path), name)
            path = beside if os.path.isfile(beside) else find_mechanism(os.path.expanduser(name))
            if path is None:
                raise item.refusal(f"cannot find {name}, which it imports", "put that file beside this one")
            self._imported[name] = Document(path)
        return self._imported[name]

    def species(self, names: Sequence[str]) -> list[Origin]:
        found: dict[str, Entry] = {}
        for entry in _entries(self._species_sections):
            found.setdefault(entry.field("name").text, entry)
        return [_origin(name, found.get(name, self.phase)) for name in names]

    def reactions(self, equations: Sequence[str]) -> list[Origin]:
        """Cantera keeps the files' order, but may skip reactions of species that the phase lacks."""
        entries = _entries(self._reaction_sections)
        if len(entries) != len(equations):
            rest = ((entry, _participants(entry.field("equation").text)) for entry in entries)
            entries = [
                next((entry for entry, names in rest if names == wanted), self.phase)
                for wanted in map(_participants, equations)
            ]
        return list(map(_origin, equations, entries))


def _entries(sections: Sequence[tuple[Document, str]]) -> list[Entry]:
    return [entry for document, name in sections for entry in document.root.field(name).items()]


def _origin(text: str, entry: Entry) -> Origin:
    mark = entry.node and entry.node.start_mark
    return Origin(
        text, entry.path, entry.line, mark.column + 1 if mark and mark.line + 1 == entry.line else None
    )


def _participants(equation: str) -> set[str]:
    words = re.sub(r"\(\+ *(\S+)\)", r" \1 ", equation).split()
    return {word for word in words if not re.fullmatch(r"[-+.\d]+(e[-+]?\d+)?|<?=>?", word)}
