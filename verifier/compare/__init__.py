"""Reads whole runs, pairs them with their references, and compares the pairs."""
