"""Stands in for picamera2, written from its manual. It looks at something red, with a bright stripe on the left."""

import time

import numpy as np

CHANNELS = {"BGR888": [0, 1, 2], "RGB888": [2, 1, 0], "XBGR8888": [0, 1, 2, 0]}  # the names are backwards


class Picamera2:
    def __init__(self, camera_num=0):
        self._started = False
        if camera_num > 1:
            raise IndexError("list index out of range")

    def create_video_configuration(self, main=None, controls=None, queue=True):
        controls = {"FrameDurationLimits": (33333, 33333)} | (controls or {})
        return {"main": {"format": "XBGR8888", "size": (1280, 720)} | (main or {}), "controls": controls}

    def configure(self, config):
        (width, height), self._period = config["main"]["size"], config["controls"]["FrameDurationLimits"][0] / 1e6
        scene = np.full((height, width, 3), (180, 40, 40), np.uint8)
        scene[:, : width // 4] = 230
        noise = np.random.default_rng(0).integers(0, 6, (7, height, width, 1), np.uint8)
        self._frames = np.ascontiguousarray((scene + noise)[..., CHANNELS[config["main"]["format"]]])

    def start(self):
        self._started = True

    def capture_array(self, name="main"):
        assert self._started and name == "main"
        time.sleep(self._period - time.monotonic() % self._period)
        return self._frames[int(time.monotonic() / self._period) % len(self._frames)].copy()

    def close(self):
        self._started = False
