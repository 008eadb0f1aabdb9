"""The page's web server. It runs in a thread of its own, so that no viewer can hold up the loop."""

import asyncio
import io
import json
import os
import secrets
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from aiohttp import WSCloseCode, WSMsgType, web
from PIL import Image

from actpred.drive.session import STOPPED
from actpred.drive.station import Station
from actpred.errors import ActpredError, first_line
from actpred.images import SMALL, to_rgb
from actpred.robot.loop import Step

STATIC = Path(__file__).parent / "static"
TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",  # the key is in the address
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
STATUS_EVERY = 0.04  # seconds; the page answers each status with its controls
MAX_MESSAGE, MAX_SOCKETS = 8192, 32
BUSY, EASE = 0.8, 3  # a tick that uses this share of its period halves the video's rate for this many seconds
FRESH = 0.015  # seconds, after which a viewer waits for the next picture
NARROW, WIDE = 320, 640  # pixels of video, for a viewer that asks for "small" pictures and for any other


def _encode(step: Step, width: int) -> list[bytes]:
    """For each camera, a byte with its number, and a JPEG that is shrunk towards `width`."""
    files = []
    for number, frame in enumerate(step.frames.values()):
        image = Image.fromarray(to_rgb(frame))
        quality = {"quality": 70} if image.width > SMALL else {"quality": 95, "subsampling": 0}  # it is shown enlarged
        # Pillow lets the loop's thread run meanwhile only if it writes to a real file.
        with open(os.memfd_create("frame"), "w+b") if sys.platform == "linux" else io.BytesIO() as file:
            image.reduce(max(1, image.width // width)).save(file, "JPEG", **quality)
            file.seek(0)
            files.append(bytes([number]) + file.read())
    return files


class Server:
    """Serves one station under a path that is a random key, for the length of a `with` block."""

    def __init__(self, station: Station, host: str, port: int):
        self.station, self.host, self.port, self.key = station, host, port, secrets.token_urlsafe(16)
        self._loop, self._sockets, self._stepped = (
            asyncio.new_event_loop(),
            set[web.WebSocketResponse](),
            asyncio.Event(),
        )
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._encoder, self._inspector = ThreadPoolExecutor(1), asyncio.Lock()
        self._step: Step | None = None
        self._published, self._eased_until, self._skipped = 0.0, 0.0, False
        self._encoded: dict[int, asyncio.Future] = {}  # that step in each width, once a viewer wants it

    def __enter__(self) -> Self:
        app, library = web.Application(middlewares=[self._admit], client_max_size=MAX_MESSAGE), "/{key}/episodes"
        app.add_routes(
            [
                web.get("/{key}/control", self._control),
                web.get("/{key}/video", self._video),
                web.get("/{key}/models", self._models),
                web.get(library, self._episodes),
                web.get(library + "/{name}", self._episode),
                web.post(library + "/{name}", self._edit),
                web.get(library + "/{name}/warnings", self._warnings),
                web.get(library + r"/{name}/{camera:\d{1,3}}/{step:\d{1,9}}", self._frame),
                web.get("/{key}/{file:[\\w.]*}", self._static),
            ]
        )
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
        self._thread.start()
        try:
            asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()
        except (OSError, UnicodeError) as error:
            self.__exit__()
            raise ActpredError(
                f"cannot listen on {self.host}, port {self.port} ({first_line(error)}); give another --port or --host"
            ) from None
        self.station.on_step = lambda step: self._loop.call_soon_threadsafe(self._publish, step)
        return self

    def __exit__(self, *_: object) -> None:
        self.station.on_step = lambda _: None
        asyncio.run_coroutine_threadsafe(self._shut(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _listen(self) -> None:
        self._watching = asyncio.create_task(self._watch_link())
        await self._runner.setup()
        await web.TCPSite(self._runner, self.host, self.port).start()
        self.port = self._runner.addresses[0][1]

    async def _shut(self) -> None:
        self._watching.cancel()
        await asyncio.gather(*(socket.close(code=WSCloseCode.GOING_AWAY) for socket in self._sockets))
        await self._runner.cleanup()

    async def _watch_link(self) -> None:
        while True:  # the loop may be waiting for a camera, and a stop must not wait with it
            self.station.session.check_link()
            await asyncio.sleep(0.02)

    @web.middleware
    async def _admit(self, request: web.Request, handler: Callable[[web.Request], Awaitable[Any]]) -> Any:
        key = request.raw_path.partition("?")[0].removeprefix("/").partition("/")[0]
        if not secrets.compare_digest(key.encode(errors="replace"), self.key.encode()):
            raise web.HTTPUnauthorized(text="Open the whole address that `actpred drive` printed. It is new each time.")
        if request.headers.get("Origin", own := f"{request.scheme}://{request.host}") != own:
            raise web.HTTPForbidden(text="Another site may not use this page.")
        if request.path == f"/{self.key}":
            raise web.HTTPFound(f"/{self.key}/")
        try:
            response = await handler(request)
        except (ActpredError, OSError) as error:
            response = web.json_response({"error": first_line(error)}, status=400)
        response.headers.update(HEADERS)
        return response

    async def _static(self, request: web.Request) -> web.Response:
        path = STATIC / (request.match_info["file"] or "index.html")
        if path.suffix not in TYPES or not path.is_file():
            raise web.HTTPNotFound
        return web.Response(body=path.read_bytes(), content_type=TYPES[path.suffix], charset="utf-8")

    async def _serve(self, request: web.Request, talk: Callable[[Any], Awaitable[None]]) -> web.WebSocketResponse:
        if len(self._sockets) >= MAX_SOCKETS:
            raise web.HTTPServiceUnavailable(text="Too many pages are open.")
        socket = web.WebSocketResponse(timeout=0.5, heartbeat=10, compress=False, max_msg_size=MAX_MESSAGE)
        await socket.prepare(request)
        self._sockets.add(socket)
        try:
            with suppress(ConnectionError):
                await talk(socket)
        finally:
            self._sockets.discard(socket)
            self.station.session.leave(socket, "the driving page was closed, or lost its link")
        return socket

    async def _control(self, request: web.Request) -> web.WebSocketResponse:
        own: dict[str, Any] = {"delay": 0, "refusal": None}

        async def report(socket: web.WebSocketResponse) -> None:
            with suppress(ConnectionError):
                await socket.send_json({"hello": self.station.hello()})
                while True:
                    status, own["refusal"] = self.station.status(socket) | own, None
                    await socket.send_json(status)
                    await asyncio.sleep(STATUS_EVERY)

        async def talk(socket: web.WebSocketResponse) -> None:
            reporting = asyncio.create_task(report(socket))
            try:
                async for message in socket:
                    try:
                        age = self.station.obey(
                            socket, json.loads(message.data) if message.type == WSMsgType.TEXT else None
                        )
                        own["delay"] += 0 if age is None else (age - own["delay"]) / 10
                    except (ValueError, RecursionError) as error:
                        own["refusal"] = first_line(error)
            finally:
                reporting.cancel()

        return await self._serve(request, talk)

    def _publish(self, step: Step) -> None:
        if self.station.loop.load > BUSY:
            self._eased_until = step.time + EASE
        self._skipped = step.time < self._eased_until and not self._skipped
        if self._skipped:
            return
        self._step, self._encoded, stepped, self._stepped = step, {}, self._stepped, asyncio.Event()
        self._published = self._loop.time()
        stepped.set()

    async def _video(self, request: web.Request) -> web.WebSocketResponse:
        async def talk(socket: web.WebSocketResponse) -> None:
            shown = None
            async for ask in socket:  # a viewer asks for each picture, so a slow one gets fewer and never old ones
                if self._loop.time() - self._published > FRESH:
                    shown = self._step
                while (step := self._step) is shown or step is None:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._stepped.wait(), 0.5)
                    if socket.closed:
                        return
                shown, width = step, NARROW if ask.data == "small" else WIDE
                if width not in self._encoded:
                    self._encoded[width] = self._loop.run_in_executor(self._encoder, _encode, step, width)
                for file in await asyncio.shield(self._encoded[width]):
                    await socket.send_bytes(file)

        return await self._serve(request, talk)

    async def _models(self, _: web.Request) -> web.Response:
        return web.json_response(list(await asyncio.to_thread(self.station.models)))

    async def _episodes(self, _: web.Request) -> web.Response:
        return web.json_response(await asyncio.to_thread(self.station.library.episodes))

    async def _episode(self, request: web.Request) -> web.Response:
        return web.json_response(await asyncio.to_thread(self.station.library.detail, request.match_info["name"]))

    async def _edit(self, request: web.Request) -> web.Response:
        try:
            edit = json.loads(await request.read())
        except (ValueError, RecursionError):
            raise ActpredError("an edit must be JSON") from None
        await asyncio.to_thread(self.station.library.edit, request.match_info["name"], edit)
        await asyncio.to_thread(self.station.recount)
        return web.json_response({})

    async def _warnings(self, request: web.Request) -> web.Response:
        async with self._inspector:
            if self.station.session.mode != STOPPED:  # reading every frame would compete with the loop
                raise ActpredError("warnings are found only while the robot is stopped")
            return web.json_response(await asyncio.to_thread(self.station.library.warnings, request.match_info["name"]))

    async def _frame(self, request: web.Request) -> web.StreamResponse:
        name, camera, step = (request.match_info[part] for part in ("name", "camera", "step"))
        if (path := await asyncio.to_thread(self.station.library.frame, name, int(camera), int(step))) is None:
            raise web.HTTPNotFound
        return web.FileResponse(path)
