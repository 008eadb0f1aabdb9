"""Recording from the page: start, keep, discard, and drop the last seconds."""

import shutil
import threading
from contextlib import suppress
from pathlib import Path

from actpred.data import edits
from actpred.data.episodes import read_numbers
from actpred.dataset import DataRecorder
from actpred.errors import ActpredError
from actpred.robot.base import Robot
from actpred.robot.loop import Step

DROPPED = 3.0  # seconds
RESERVE = 100 * 2**20  # bytes of the disk that are left to the system


class Recording:
    """Records the steps in which the robot is driven. A stop, a drop or a new scene starts another episode.

    The loop calls `record`, and one other thread calls the rest.
    """

    def __init__(self, data_dir: Path, robot: Robot, hz: float):
        self.data_dir, self.robot, self.hz = data_dir, robot, hz
        self.steps = 0  # since `start`
        self._recorder: DataRecorder | None = None
        self._ended: list[Path] = []  # the finished episodes of this recording, or of the last
        self._lock, self._instruction = threading.Lock(), ""
        data_dir.mkdir(parents=True, exist_ok=True)

    @property
    def on(self) -> bool:
        """Whether steps are being recorded."""
        return self._recorder is not None

    def free(self) -> int:
        """Bytes left on the disk."""
        return shutil.disk_usage(self.data_dir).free if self.data_dir.exists() else 0

    def start(self, instruction: str) -> None:
        """Record from the next step on."""
        self.data_dir.mkdir(parents=True, exist_ok=True)
        if self.free() < RESERVE:
            raise ActpredError("the disk is full; make room before you record")
        if not self.on:
            self._ended, self.steps, self._instruction = [], 0, instruction
            self._recorder = DataRecorder(self.data_dir, columns=self.robot.columns, kinds=self.robot.kinds)

    def record(self, step: Step) -> None:
        """Store a step. If the disk fails, what was written stays and the recording ends."""
        with self._lock:
            if (recorder := self._recorder) is None or step.sent is None:
                return
            try:
                if step.first:  # not before now, so that `discard` still applies after a stop
                    self._end(recorder)
                if self.steps % 30 == 29 and self.free() < RESERVE:
                    raise OSError(0, "the disk is full")
                recorder.instruction = self._instruction or self.robot.instruction
                recorder.record(step.frames, step.sent, step.state, step.time, by_policy=step.by_policy)
                self.steps += 1
            except OSError as error:
                self._recorder = None
                with suppress(OSError):
                    self._end(recorder)
                raise ActpredError(
                    f"recording failed ({error.strerror}). What was recorded until then is kept"
                ) from None

    def keep(self) -> str:
        """End the recording."""
        self._end(self._take())
        return f"Kept {self.steps / self.hz:.1f} s" if self._ended else "Nothing was recorded, since nobody drove"

    def discard(self) -> str:
        """Delete the episode in progress. Earlier episodes of this recording are only left out."""
        self._take().discard()
        earlier, self._ended = self._ended, []
        for folder in earlier:
            edits.leave_out(folder)
        return "Discarded" + ("; its earlier episodes are left out, and Review can restore them" if earlier else "")

    def drop(self) -> str:
        """Leave out the last seconds that still count, of this recording or of the one just kept."""
        with self._lock:
            if self._recorder:
                self._end(self._recorder)
            folders = list(self._ended)
        wanted = left = round(DROPPED * self.hz)
        for folder in reversed(folders):
            actions = read_numbers(folder / "actions.npy")
            kept = edits.Edits.read(folder).kept(0 if actions is None else len(actions)).nonzero()[0]
            if left and len(last := kept[-left:]):
                edits.leave_out(folder, [(last[0], last[-1] + 1)])
                left -= len(last)
        if left == wanted:
            raise ActpredError("there is nothing to drop")
        self.steps = max(0, self.steps - (wanted - left))
        return f"Dropped the last {(wanted - left) / self.hz:.1f} s; Review can restore them"

    def _take(self) -> DataRecorder:
        with self._lock:
            recorder, self._recorder = self._recorder, None
        if recorder is None:
            raise ActpredError("nothing is being recorded")
        return recorder

    def _end(self, recorder: DataRecorder) -> None:
        if folder := recorder.flush():
            self._ended.append(folder)
