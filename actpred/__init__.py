"""From recorded robot demonstrations to a policy on a Raspberry Pi."""

__version__ = "0.1.0"
