"""`verifier eval` and `verifier verify results`, which VeriBiota's scripts call."""
