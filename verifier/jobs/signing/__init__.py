"""`verifier keygen`, `verifier sign` and `verifier verify checks`."""
