"""The one predictor, used by the robot, by evaluation and by the demo."""

import copy
import os
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from actpred.errors import ActpredError, not_installed
from actpred.images import Picture
from actpred.runtime.backend import MANIFEST, Backend
from actpred.runtime.chunks import ChunkScheduler
from actpred.runtime.onnx_backend import OnnxBackend
from actpred.runtime.torch_backend import TorchBackend
from actpred.utils.arrays import finite


def open_backend(path: Path, threads: int | None) -> Backend:
    """The back end that runs this .pt file, .onnx file or bundle folder."""
    if (path / MANIFEST).is_file():
        from actpred.runtime.hailo_backend import BundleBackend

        return BundleBackend(path, threads)
    if not path.is_file():
        raise ActpredError(f"there is no model at {path}; give a .pt, an .onnx or a bundle folder")
    with path.open("rb") as file:
        zipped = file.read(2) == b"PK"
    return TorchBackend(path, threads) if zipped else OnnxBackend(path.read_bytes(), path, threads)


CameraFrames: TypeAlias = Picture | Mapping[str, Picture]  # one moment: an image, or one per camera name


@dataclass
class View:
    """Resized frames that are encoded together, at most once."""

    frames: list[np.ndarray]
    features: np.ndarray | None = None


class ActionPredictorInference:
    """Predicts actions from a .pt file, an .onnx file or an NPU bundle. docs/predict.md is the reference."""

    def __init__(
        self,
        model: str | os.PathLike | Backend,
        *,
        bgr: bool = False,
        threads: int | None = None,
        instruction: str | None = None,
        execution: str | None = None,
        stride: int | None = None,
        ensemble_coeff: float | None = None,
    ):
        try:
            is_path = isinstance(model, str | os.PathLike)
            self.backend: Backend = open_backend(Path(model).expanduser(), threads) if is_path else model  # type: ignore[arg-type,assignment]
            self.metadata = metadata = self.backend.metadata
            if metadata.text:
                from actpred.runtime.tokenizer import InstructionTokenizer

                self._reader = InstructionTokenizer(metadata)
        except ModuleNotFoundError as error:
            raise not_installed(error) from None
        config = metadata.config
        self.action_dim, self.history_len, self.frame_len = (
            config.action_dim,
            config.history_len,
            config.frame_len,
        )
        self.columns, self.cameras, self.rate, self.bgr = metadata.columns, metadata.cameras, metadata.rate, bgr
        self.state_dim = config.state_dim
        self._scheduler = ChunkScheduler.choose(config, execution, stride, ensemble_coeff)
        self.stride = self._scheduler.stride
        self.instruction: str | None = None
        self._token_ids = np.empty(0)
        self._text: np.ndarray | None = None
        self.reset(instruction)

    def predict(
        self,
        images: Sequence[CameraFrames] | np.ndarray,
        action_history: ArrayLike | None = None,
        state: ArrayLike | None = None,
        instruction: str | None = None,
    ) -> np.ndarray:
        """The next action, from the last `frame_len` images and `history_len` actions, both oldest first."""
        return self.predict_chunk(images, action_history, state, instruction)[0]

    def predict_chunk(
        self,
        images: Sequence[CameraFrames] | np.ndarray,
        action_history: ArrayLike | None = None,
        state: ArrayLike | None = None,
        instruction: str | None = None,
    ) -> np.ndarray:
        """Like `predict`, but every action that the model plans: (chunk, action_dim)."""
        self.instruct(instruction)
        return self.decide(self.encode(images), action_history, state)

    def reset(self, instruction: str | None = None) -> None:
        """Begin an episode from a cold start."""
        self.instruct(instruction)
        self._scheduler.reset()
        self._recent: list[list[np.ndarray]] = []  # the last `span` moments, a frame per camera
        self._views: deque[list[View]] = deque(maxlen=self.metadata.config.views)
        self._history = np.zeros((self.history_len, self.action_dim), np.float32)

    def step(
        self,
        image: CameraFrames,
        state: ArrayLike | None = None,
        *,
        executed: ArrayLike | None = None,
        patience: float | None = None,
    ) -> np.ndarray:
        """The action for the newest frame. `executed` is what the robot really did on the step before."""
        history, state = self._history, self._state(state)
        if executed is not None:
            done = finite(executed, (self.action_dim,), "the executed action")
            history = np.concatenate([history[:-1], done[None]])[: self.history_len]
        if self.looks:
            moment, span = self._resize(image), self.metadata.config.span
            self._recent = [*self._recent[1:], moment] if self._recent else [moment] * span
            self._views.extend([self._views_of(self._recent)] * (1 if self._views else self.metadata.config.views))
        views = list(self._views)  # a background prediction must not see later frames
        action = self._scheduler.next(lambda: self._decide(self._features(views), history, state), patience)
        self._history = np.concatenate([history, action[None]])[1:]
        return action

    @property
    def looks(self) -> bool:
        """Whether a prediction may see the frame of the next `step`. Within a chunk, most frames go unseen."""
        return self._scheduler.steps_to_spare() < self.frame_len

    def instruct(self, instruction: str | np.ndarray | None) -> None:
        """Change a VLA's instruction, as text or token ids. It is encoded once; None keeps the current one."""
        if instruction is None:
            return
        if not self.metadata.text:
            raise ActpredError("this model takes no instruction; only one trained with --policy vla does")
        ids = self._reader.token_ids([instruction]) if isinstance(instruction, str) else instruction[None]
        if not np.array_equal(ids, self._token_ids):
            self._text, self._token_ids = self.backend.run("read", token_ids=ids), ids
        self.instruction = instruction if isinstance(instruction, str) else None

    def encode(self, images: Sequence[CameraFrames] | np.ndarray | None = None) -> np.ndarray:
        """The first half of a prediction: the features of a window, by default those of `step`'s last prediction."""
        if images is None:
            return self._features(list(self._views))
        lone = not isinstance(images, list | tuple | deque | np.ndarray)
        if lone or len(images) < self.frame_len:
            raise ActpredError(
                f"the model needs a list of {self.frame_len} images, oldest first, but got "
                f"{1 if lone else len(images)}; at a cold start repeat the same frame"
            )
        return self.encode_prepared([self._resize(image) for image in list(images)[-self.frame_len :]])

    def encode_prepared(self, moments: Sequence[Sequence[np.ndarray]] | np.ndarray) -> np.ndarray:
        """Like `encode`, for (frames, cameras) pictures that `ModelMetadata.prepare` has cropped and resized."""
        span = self.metadata.config.span
        return self._features([self._views_of(moments[i : i + span]) for i in range(self.metadata.config.views)])

    def decide(self, features: np.ndarray, action_history: ArrayLike | None, state: ArrayLike | None) -> np.ndarray:
        """The second half: a chunk from features."""
        shape = self.history_len, self.action_dim
        history = np.zeros(shape) if action_history is None else action_history
        return self._decide(features, finite(history, shape, "the action history"), self._state(state))

    def fork(self) -> Self:
        """Another predictor on the same loaded model, for an episode of its own."""
        other = copy.copy(self)
        other._scheduler = ChunkScheduler(self._scheduler.length, self.stride, self._scheduler.decay)
        other.reset()
        return other

    def close(self) -> None:
        """Release the NPU, if one is in use."""
        self.backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _resize(self, image: CameraFrames) -> list[np.ndarray]:
        by_camera = image if isinstance(image, Mapping) else {self.cameras[0]: image}
        if not all(camera in by_camera for camera in self.cameras):
            raise ActpredError(f"the model needs an image from each of the cameras {', '.join(self.cameras)}")
        return [self.metadata.prepare(by_camera[name], self.bgr) for name in self.cameras]

    def _state(self, state: ArrayLike | None) -> np.ndarray | None:
        if state is not None and not self.state_dim:
            raise ActpredError("this model takes no state")
        if state is None and self.state_dim:
            raise ActpredError(
                f"this model needs a state of {self.state_dim} values: give --state (state= in Python), "
                "or train it with --state-dim 0"
            )
        return finite(state, (self.state_dim,), "the state") if self.state_dim else None

    def _views_of(self, moments: Sequence[Sequence[np.ndarray]] | np.ndarray) -> list[View]:
        return [View([frame[None] for frame in frames]) for frames in zip(*moments, strict=True)]

    def _features(self, views: list[list[View]]) -> np.ndarray:
        features = []
        for camera in range(len(self.cameras)):
            for view in (moment[camera] for moment in views):
                if view.features is None:
                    view.features = self.backend.run("encode", **{f"frame{i}": f for i, f in enumerate(view.frames)})
                features.append(view.features)
        return np.concatenate(features)[None]

    def _decide(self, features: np.ndarray, history: np.ndarray, state: np.ndarray | None) -> np.ndarray:
        inputs = {"features": features}
        if self.history_len:
            inputs["action_history"] = history[None]
        if state is not None:
            inputs["state"] = state[None]
        if self.metadata.text:
            if self._text is None:
                raise ActpredError('this model needs an instruction; give one with --instruction "..."')
            inputs["text"] = self._text
        chunk = self.backend.run("decide", **inputs)[0]
        if not np.isfinite(chunk).all():
            raise ActpredError("the model produced NaN or infinity, so there is no action; train it again")
        return chunk
