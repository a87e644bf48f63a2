"""Reports. Their data is in parts.py, each format has a writer above it, and the public classes are on top.

A kind of report says what it holds by overriding the methods of `model.Report`. The writers know no kinds.
"""
