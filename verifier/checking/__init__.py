"""The check engine: from chunks of snapshots to tallies."""
