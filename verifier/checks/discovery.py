"""Finds `checks.json` for results that were given without checks."""

from __future__ import annotations

import os

from verifier.base.errors import VerifierError
from verifier.checks.bundle import load_bundle
from verifier.checks.spec import Bundle
from verifier.signing.trust import ANY_BUNDLE, Trust

FILE_NAME = "checks.json"


class BundleFinder:
    """Looks in the results' folder and its parent, on up to the parent of a folder argument, then here."""

    def __init__(self, trust: Trust = ANY_BUNDLE) -> None:
        self._trust = trust
        self._by_folder: dict[tuple[str, str | None], Bundle | VerifierError | None] = {}
        self._by_path: dict[str, Bundle | VerifierError] = {}

    def beside(self, results: str, root: str | None) -> Bundle | VerifierError | None:
        key = os.path.dirname(results), root
        if key not in self._by_folder:
            self._by_folder[key] = self._search(*key)
        return self._by_folder[key]

    def _search(self, folder: str, root: str | None) -> Bundle | VerifierError | None:
        places = [folder]
        while root is not None and len(places[-1]) > len(root):
            places.append(os.path.dirname(places[-1]))
        for place in (*places, os.path.join(places[-1], os.pardir), ""):
            path = os.path.join(place, FILE_NAME)
            if not os.path.lexists(path):
                continue
            if os.path.realpath(short := os.path.normpath(path)) == os.path.realpath(path):  # no link between
                path = short
            if path not in self._by_path:
                try:
                    self._by_path[path] = load_bundle(path, self._trust)
                except VerifierError as error:
                    self._by_path[path] = error
            return self._by_path[path]
        return None
