"""A running station and a browser, for tests and benchmarks."""

import os
import shutil
import threading
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

from actpred.drive.options import DriveOptions
from actpred.drive.server import Server
from actpred.drive.station import Station
from actpred.robot.description import load_robot

BROWSER = os.environ.get("CHROMIUM") or next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def serve(robot, **flags):
    """The station's loop runs in a thread. `steps` gets every command that reached the robot."""
    options = DriveOptions(**{"robot": robot, "port": 0, "stale_after": 30} | flags)
    with ExitStack() as stack:
        station, steps = Station(load_robot(robot), options, stack), []
        server = stack.enter_context(Server(station, options.host, options.port))
        publish, tick, over = station.on_step, station.loop.tick, threading.Event()

        def note(step):
            publish(step)
            if step.sent is not None:
                steps.append(step._replace(frames={}))

        station.on_step, station.loop.tick = note, lambda: None if over.is_set() else tick()
        (thread := threading.Thread(target=station.loop.run)).start()
        origin = f"http://127.0.0.1:{server.port}"
        try:
            yield SimpleNamespace(
                station=station, session=station.session, steps=steps, origin=origin, url=f"{origin}/{server.key}/"
            )
        finally:
            over.set()
            thread.join()
