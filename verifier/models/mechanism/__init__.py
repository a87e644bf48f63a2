"""Cantera YAML mechanisms. Cantera parses them and converts their units; we lower them to tables."""

from verifier.models.mechanism.lowering import load_mechanism
from verifier.models.mechanism.source import find_mechanism

__all__ = ["find_mechanism", "load_mechanism"]
