"""One file for each kind of robot, and one for each bus that they use."""
