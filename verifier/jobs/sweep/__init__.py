"""`verifier sweep`: solves and checks a model over many settings."""
