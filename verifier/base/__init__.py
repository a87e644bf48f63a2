"""Errors, verdicts, tolerances and wording. These need the standard library only."""
