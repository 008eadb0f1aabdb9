"""Driving, recording and reviewing from a browser."""
