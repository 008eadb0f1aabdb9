"""The robot file: which driver, its settings, the cameras, and how a person drives it."""

import difflib
import importlib
import inspect
import os
import sys
import tomllib
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import UnionType
from typing import Any, get_args

from actpred.data.episodes import MAIN
from actpred.errors import ActpredError, first_line
from actpred.robot.base import Robot
from actpred.robot.drivers.pipe import JsonPipe
from actpred.sources import Camera, open_camera
from actpred.utils.console import program

DRIVERS = {
    "donkey": "actpred.robot.drivers.donkey:Donkey",
    "bot4cj": "actpred.robot.drivers.bot4cj:Bot4cj",
    "so101": "actpred.robot.drivers.so101:SO101",
    "so100": "actpred.robot.drivers.so101:SO101",
    "sim": "actpred.robot.drivers.sim:Simulator",
    "pipe": "actpred.robot.drivers.pipe:JsonPipe",
}
MAX_BYTES = 2**20
WORDS = {str: "text in quotes", Path: "a path in quotes", int: "a whole number", float: "a number"}
WORDS |= {bool: "true or false", list: "a list", dict: "a table"}
ACCEPTED: dict[type, list[type]] = {Path: [str], float: [int, float]}


@dataclass
class RobotDescription:
    """A robot that is not open yet, and what goes with it."""

    name: str
    robot: Robot
    cameras: dict[str, Any]  # a Camera, or a function that gives frames
    gaits: dict[str, Path] = field(default_factory=dict)
    leader: Robot | None = None

    def open_cameras(self, stack: ExitStack, hz: float) -> dict[str, Callable[[], Any]]:
        """A function for each camera. They close with `stack`."""
        wait = 0.4 / max(hz, 2) / max(1, len(self.cameras))  # together, less than half a tick
        return {
            name: stack.enter_context(closing(open_camera(one, name, wait))) if isinstance(one, Camera) else one
            for name, one in self.cameras.items()
        }


def _typed(name: str, value: Any, annotation: Any, folder: Path) -> Any:
    kind = get_args(annotation)[0] if isinstance(annotation, UnionType) else annotation
    if kind in WORDS and type(value) not in ACCEPTED.get(kind, [kind]):
        raise ActpredError(f"{name} must be {WORDS[kind]}, not {value!r}")
    return folder / Path(value).expanduser() if kind is Path else value


def _build(kind: type, settings: dict[str, Any], folder: Path) -> Any:
    """Call a constructor with settings that its signature allows. Paths count from the robot file's folder."""
    known, typed = inspect.signature(kind).parameters, {}
    if any(one.kind is one.VAR_KEYWORD for one in known.values()):
        return kind(**settings)
    for name, value in settings.items():
        if name not in known:
            hint = "".join(f"did you mean {match}? " for match in difflib.get_close_matches(name, known, 1))
            raise ActpredError(f"there is no setting {name}; {hint}There are: {', '.join(known) or 'none'}")
        typed[name] = _typed(name, value, known[name].annotation, folder)
    if missing := [name for name, one in known.items() if one.default is one.empty and name not in settings]:
        raise ActpredError(f"the setting {missing[0]} is missing; put it above any [table]")
    return kind(**typed)


def _driver(kind: str, folder: Path) -> type:
    module, colon, name = DRIVERS.get(kind, kind).partition(":")
    if not (module and colon) or module.startswith("."):
        raise ActpredError(f'kind must be one of {", ".join(DRIVERS)} or "module:Class", not {kind!r}')
    if kind not in DRIVERS:
        sys.path.insert(0, str(folder.resolve()))
    try:
        found = getattr(importlib.import_module(module), name, None)
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        raise ActpredError(f"there is no {module}.py beside the robot file") from None
    if not (isinstance(found, type) and issubclass(found, Robot)):
        raise ActpredError(f"{module} has no class {name} that derives from actpred.robot.base.Robot")
    return found


def _camera(name: str, value: Any, folder: Path) -> Camera:
    settings = {"source": value} if isinstance(value, str) else _typed(f"the camera {name}", value, dict, folder)
    camera = _build(Camera, settings, folder)
    beside = folder / camera.source
    return replace(camera, source=str(beside)) if beside.exists() else camera


def _describe(settings: dict[str, Any], folder: Path) -> RobotDescription:
    def take(name: str, kind: type, default: Any) -> Any:
        return _typed(name, settings.pop(name), kind, folder) if name in settings else default

    title = kind = take("kind", str, "")
    if kind.startswith("sim:"):
        kind, settings["name"] = "sim", kind.removeprefix("sim:")
    cameras = {name: _camera(name, value, folder) for name, value in take("cameras", dict, {}).items()}
    gaits = {name: _typed(f"the gait {name}", path, Path, folder) for name, path in take("gaits", dict, {}).items()}
    leader, columns, hz = take("leader", dict, None), take("columns", list, None), take("hz", float, None)
    driver = _driver(kind, folder)
    robot = _build(driver, settings, folder)
    if isinstance(robot, JsonPipe):
        robot.folder = folder
    if columns:
        if len(set(map(str, columns))) != len(robot.columns or columns):
            raise ActpredError(f"columns must give each of these its own name: {', '.join(robot.columns or columns)}")
        robot.columns = list(map(str, columns))
    kinds = robot.kinds or []
    if robot.columns and (len(kinds) != len(robot.columns) or not all(k in ("speed", "position") for k in kinds)):
        raise ActpredError(f'kinds must say "speed" or "position" for each of {", ".join(robot.columns)}')
    if not robot.columns and (kinds or not isinstance(robot, JsonPipe)):
        raise ActpredError("the robot needs columns, a list of names")
    if hz is not None:
        if not 0.1 <= hz <= 1000:
            raise ActpredError(f"hz must be from 0.1 to 1000, not {hz}")
        robot.rate = hz
    if leader is not None:
        if not hasattr(robot, "release"):
            raise ActpredError("[leader] is for the so101 and so100")
        if leader.get("port") == settings["port"]:
            raise ActpredError("[leader] needs a port of its own")
        leader = _build(driver, leader | {"unit": settings["unit"]}, folder)
    cameras = cameras or robot.cameras
    if cameras and MAIN not in cameras:  # as the importers name it
        cameras = {name if number else MAIN: camera for number, (name, camera) in enumerate(cameras.items())}
    return RobotDescription(title, robot, cameras, gaits, leader)


def load_robot(source: str | os.PathLike) -> RobotDescription:
    """Read a robot file, or "sim:NAME"."""
    if str(source).startswith("sim:"):
        return _describe({"kind": str(source)}, Path())
    path = Path(source).expanduser()
    if not path.is_file():
        raise ActpredError(f"{path} is not a robot file; write one with {program()} robot init KIND, or try sim:catch")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ActpredError("it is over 1 MiB, so it is no robot file")
        return _describe(tomllib.loads(path.read_text("utf-8-sig")), path.parent)
    except FileNotFoundError as error:
        raise ActpredError(f"{path} names {error.filename}, which does not exist; correct that path") from None
    except UnicodeError:
        raise ActpredError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ActpredError(f"{path}: {first_line(error)}; text needs quotes, single ones if it holds a \\") from None
    except ActpredError as error:
        raise ActpredError(f"{path}: {error}") from None
