"""`verifier derive`: the checks that follow from a model."""
