"""`verifier overlay`: whole trajectories against references. Start at `api.py`."""
