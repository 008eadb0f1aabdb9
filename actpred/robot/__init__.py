"""The hardware side of the control loop."""
