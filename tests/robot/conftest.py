from robot.rigs import arm, board  # noqa: F401
