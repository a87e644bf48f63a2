"""`verifier solve`: reference trajectories."""
