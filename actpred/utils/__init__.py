"""Plumbing: files, the console, arrays and option fields."""
