"""From the members of an ensemble to their trajectories, behind one solver interface."""
