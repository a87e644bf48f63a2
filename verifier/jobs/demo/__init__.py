"""`verifier demo`: a first run that needs no files."""
