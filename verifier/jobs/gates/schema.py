"""Reads gate and baseline files into msgspec structs, and tells the user what is wrong with them.

msgspec checks types, required keys and unknown keys. Its messages have no line and no remedy, so each
type here carries its remedy as its description, and `FileEntry` looks for the key at fault.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec
from msgspec import Meta

from verifier.base.errors import VerifierError
from verifier.base.wording import listed, nearest, quoted

# The bounds refuse NaN and infinity too. msgspec takes a whole number for a float, but never a boolean.
Number = Annotated[float, Meta(gt=-1.79e308, lt=1.79e308, description="give a finite number")]
Limit = Annotated[float, Meta(ge=0, lt=1e308, description="give a finite number, 0 or more")]
Count = Annotated[int, Meta(ge=0, le=10**8, description="give a whole number from 0")]
PositiveCount = Annotated[int, Meta(ge=1, le=10**8, description="give a whole number from 1")]
# Text is not blank, and has no NUL, which a path or a command cannot hold.
Text = Annotated[str, Meta(pattern=r"\A(?=\s*\S)[^\0]*\Z", description="give text in quotes")]
Texts = Annotated[tuple[Text, ...], Meta(description='give a list of texts, such as ["a", "b"]')]


@dataclass(frozen=True)
class FileEntry:
    """A value of a parsed TOML or JSON file, with the path of keys that leads to it."""

    value: Any
    keys: tuple[str, ...] = ()
    line_of: Callable[[tuple[str, ...]], int | None] = lambda keys: None

    def __contains__(self, key: str) -> bool:
        return key in self.value

    def __getitem__(self, key: str) -> FileEntry:
        """The entry under a key of this table. An absent key gives an empty table."""
        return FileEntry(self.value.get(key, {}), (*self.keys, key), self.line_of)

    @property
    def name(self) -> str:
        return ".".join(self.keys) or "the gate"

    def error(self, cause: str, remedy: str) -> VerifierError:
        return VerifierError(cause, remedy, line=self.line_of(self.keys))

    def wrong_value(self, remedy: str) -> VerifierError:
        return self.error(f"{self.name} is {quoted(self.value)}", remedy)

    def require(self, keys: Sequence[str]) -> None:
        if missing := [key for key in keys if key not in self]:
            raise self.error(f"{self.name} lacks {listed(missing)}", "add what is missing")

    def read(self, annotation: Any) -> Any:
        """Return the value as the given type, or raise an error with the line and a remedy."""
        try:
            return msgspec.convert(self.value, annotation)
        except (msgspec.ValidationError, UnicodeEncodeError, OverflowError, SystemError):
            pass  # The others come from a lone surrogate in a key, or a huge integer before msgspec 0.22.
        choices = [annotation]
        if get_origin(annotation) in (Union, UnionType):
            choices = list(get_args(annotation))
        if isinstance(self.value, dict):  # Read it again key by key, to find the one at fault.
            for choice in choices:
                if get_origin(choice) is dict:
                    return {key: self[key].read(get_args(choice)[1]) for key in self.value}
                if isinstance(choice, type) and issubclass(choice, msgspec.Struct):
                    return self._read_by_key(choice)
        raise self.wrong_value(_remedy_for(choices[0]))

    def _read_by_key(self, struct: type[msgspec.Struct]) -> msgspec.Struct:
        fields = {field.name: field for field in msgspec.structs.fields(struct)}
        # A table's own keys are listed before those that it shares with other tables.
        known = [key for owner in struct.__mro__ for key in inspect.get_annotations(owner) if key in fields]
        for key in self.value:
            if key not in fields and struct.__struct_config__.forbid_unknown_fields:
                remedy = f"its keys here are {listed(nearest(key, known), 30)}"
                raise self[key].error(f"{self.name} has no key {quoted(key)}", remedy)
        self.require([key for key in known if fields[key].required])
        return struct(**{key: self[key].read(fields[key].type) for key in known if key in self})


def _remedy_for(annotation: Any) -> str:
    if get_origin(annotation) is Annotated:
        return str(annotation.__metadata__[-1].description)
    if get_origin(annotation) is Literal:
        return f"choose from {listed(get_args(annotation))}"
    if annotation is bool:
        return "give true or false"
    return "give a table"
