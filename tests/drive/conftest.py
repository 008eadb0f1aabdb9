import pytest
from robot.rigs import arm, board  # noqa: F401

from actpred.drive import session, station
from actpred.robot.drivers import feetech


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A busy test machine must not pass for a lost link. Tests of the link set these again."""
    monkeypatch.setattr(session, "SILENCE", 30)
    monkeypatch.setattr(station, "LATE", 30)
    monkeypatch.setattr(feetech, "WAIT", 5)
