"""`verifier batch`, and the same checks on arrays in memory."""
