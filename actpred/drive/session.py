"""Who drives: nobody, the person at one page, or the policy for as long as that person allows it."""

import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

from actpred.errors import ActpredError
from actpred.images import Picture
from actpred.robot.guard import Guard
from actpred.robot.loop import Controller, Order
from actpred.robot.policy import Policy
from actpred.robot.teleop import Controls, Input

STOPPED, PERSON, POLICY = "stopped", "person", "policy"
SILENCE = 0.25  # seconds without a message from the driving page, after which the robot stops
LETTING_GO = 0.5  # seconds in which a control that is still held does not take over again
FAULT_LASTS = 1.0  # seconds; a fault that persists is raised more often than this


class Session(Controller):
    """The loop calls `decide` and `fail`, and the server's thread calls the rest. A page is any object."""

    def __init__(self, guard: Guard, controls: Controls, instruction: str = ""):
        self.guard, self.controls, self.instruction = guard, controls, instruction
        self.mode, self.speed, self.input = STOPPED, controls.default_speed, Input()
        self.pilot: object = None  # the page that drives
        self.policy: Policy | None = None
        self.goal = guard.pose()
        self.notice: dict[str, Any] = {"number": 0, "text": "", "bad": False}
        self._lock, self._heard, self._fault, self._failed = threading.RLock(), 0.0, "", -np.inf
        self._starts, self._acted_on, self._deaf_until, self._ticks = 0, 0, 0.0, deque[float](maxlen=31)
        guard.halted = True

    def tell(self, text: str, bad: bool = False) -> None:
        """Show a message on every page."""
        self.notice = {"number": time.monotonic(), "text": text, "bad": bad}

    def allow(self, page: object) -> None:
        """Refuse a page that is only watching."""
        if self.pilot not in (None, page):
            raise ActpredError("another page is driving; press Stop to take its place")

    def start(self, page: object, mode: str) -> None:
        """Let this page's person, or the policy, drive."""
        with self._lock:
            self.allow(page)
            if mode == POLICY and self.policy is None:
                raise ActpredError("load a model first")
            if fault := self.fault():
                raise ActpredError(fault)
            if self.mode == STOPPED:
                self.input = Input()
                self.tell("")
            self.pilot, self.mode, self._heard, self._starts = page, mode, time.monotonic(), self._starts + 1
            self.guard.halted = False

    def stop(self, reason: str = "") -> None:
        """Stop the robot at once. Only `start` moves it again."""
        with self._lock:
            if reason and self.mode != STOPPED:
                self.tell(f"Stopped: {reason}", True)
            self.mode, self.pilot = STOPPED, None
            with suppress(ActpredError, OSError):  # the loop tries again at its next tick, and reports it
                self.guard.halt()

    def leave(self, page: object, reason: str) -> None:
        """Stop if this page was the one that drove."""
        if page is self.pilot:
            self.stop(reason)

    def hear(self, page: object, given: Input) -> None:
        """Take the driving page's controls, which are also its sign of life."""
        self.check_link()
        if page is self.pilot:
            self.input, self._heard = given, time.monotonic()

    def check_link(self) -> None:
        """Stop if the driving page has gone silent."""
        if self.mode != STOPPED and time.monotonic() - self._heard > SILENCE:
            self.stop("the link to the driving page was lost")

    def fault(self) -> str:
        """What is wrong with the robot now, if anything."""
        return self._fault if time.monotonic() - self._failed < FAULT_LASTS else ""

    def fail(self, error: Exception) -> None:
        """Stop, and say why."""
        self._fault, self._failed = str(error), time.monotonic()
        self.stop(str(error))

    def decide(self, frames: dict[str, Picture], state: np.ndarray | None, sent: np.ndarray | None) -> Order | None:
        """The order of whoever is driving. Touching a control takes over from the policy in the same tick."""
        self._ticks.append(time.monotonic())
        self.check_link()
        with self._lock:
            mode, given, policy = self.mode, self.input, self.policy
            fresh, self._acted_on = sent is None or self._acted_on != self._starts, self._starts
        if mode == POLICY and self._takes_over(given, fresh):
            with self._lock:
                mode = self.mode = PERSON if self.mode == POLICY else self.mode
            fresh = True
        if mode == STOPPED:
            order = None
        elif mode == POLICY and policy:
            order = self._policy_order(policy, frames, state, None if fresh else sent)
        else:
            if fresh:
                self.controls.take_over(self.guard.pose())
            order = self.controls.order(given, self.speed)
        self.goal = self.guard.pose() if order is None else order.action
        return order

    def _takes_over(self, given: Input, fresh: bool) -> bool:
        if fresh:
            self.controls.let_go()
            self._deaf_until = time.monotonic() + LETTING_GO
        if not (touched := self.controls.touched(given)):
            self._deaf_until = 0
        return touched and time.monotonic() > self._deaf_until

    def _policy_order(self, policy: Policy, frames: dict, state: np.ndarray | None, sent: np.ndarray | None) -> Order:
        if sent is None and policy.metadata.text:
            policy.predictor.instruct(self.instruction or self.guard.robot.instruction)
        order = policy.decide(frames, state, sent)
        return order._replace(action=self.controls.capped(order.action, self.speed))

    def status(self, page: object) -> dict[str, Any]:
        """What a page shows of the robot."""
        ticks = list(self._ticks)
        return {
            "mode": self.mode,
            "watching": self.pilot not in (None, page),
            "speed": self.speed,
            "instruction": self.instruction,
            "goal": [None if np.isnan(value) else round(value, 3) for value in self.goal.tolist()],
            "hz": (len(ticks) - 1) / (ticks[-1] - ticks[0]) if len(ticks) > 1 and ticks[-1] > ticks[0] else 0,
            "fault": self.fault(),
            "notice": self.notice,
        }
