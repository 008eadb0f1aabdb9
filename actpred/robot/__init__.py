"""The control loop, its guard, and the robots that it drives."""
