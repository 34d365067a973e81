"""The web server. It listens on 127.0.0.1, and answers only requests that carry its token."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tornado import httpserver, iostream, netutil, web

from mesograph.errors import InputError, MesographError
from mesograph.explore.catalogue import NotFoundError
from mesograph.explore.pages import CURVES, Pages
from mesograph.explore.view import View
from mesograph.io.result import Result
from mesograph.io.storage import redact

HOST = "127.0.0.1"
HEADERS = {
    # Bokeh styles its elements inline. No script is inline, so none can be slipped into a page.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
REFUSAL = (
    "This address lacks the token that `mesograph explore` printed. Each run has a new one: for an older "
    "bookmark, put the new token after `token=`.\n"
)
ASSETS = {"explore.css": "text/css", "explore.js": "text/javascript", "bokeh.min.js": "text/javascript"}


class Guarded(web.RequestHandler):
    """Every route's handler is one of these. No cookie stands for the token: other ports would be sent it."""

    @property
    def pages(self) -> Pages:
        pages: Pages = self.settings["pages"]
        return pages

    @property
    def view(self) -> View:
        return View.parse({name: self.get_query_argument(name, strip=False) for name in self._given})

    @property
    def _given(self) -> dict[str, list[bytes]]:
        return self.request.query_arguments

    def set_default_headers(self) -> None:
        for name, value in HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        if not secrets.compare_digest(self._given.get("token", [b""])[-1], self.settings["token"].encode()):
            self.set_status(403)
            self.set_header("Content-Type", "text/plain; charset=utf-8")
            self.finish(REFUSAL)

    async def get(self, *path: str) -> None:
        try:
            await self.answer(*path)
        except MesographError as error:
            self.set_status(404 if isinstance(error, NotFoundError) else 400)
            self.explain(error)

    async def answer(self, *path: str) -> None:
        raise NotFoundError("There is no such page.")

    def explain(self, error: MesographError) -> None:
        self.write(self.pages.error(View.parse({"token": self.settings["token"]}), error))

    def log_exception(self, kind: Any, value: Any, traceback: Any) -> None:
        self.request.uri = self.request.path  # a log must not hold the token
        if not isinstance(value, web.HTTPError):
            super().log_exception(kind, value, traceback)


class Page(Guarded):
    async def answer(self, *path: str) -> None:
        self.write(await asyncio.to_thread(self.pages.page, self.view))


class Figure(Guarded):
    async def answer(self, *path: str) -> None:
        try:
            self.write({"figure": await asyncio.to_thread(self.pages.figure, self.view)})
        except TimeoutError:
            self.write({"message": "Reading the input's edges…", "again": True})
        self.pages.edges.start_reading()  # not sooner, or it would hold up the first view

    def explain(self, error: MesographError) -> None:
        self.write({"message": redact(str(error))})


class Curve(Guarded):
    async def answer(self, *path: str) -> None:
        async with self.settings["drawing"]:  # Matplotlib draws one figure at a time
            self.write(await asyncio.to_thread(self.pages.curve, *path))
        self.set_header("Content-Type", "image/svg+xml")


class Download(Guarded):
    async def answer(self, *path: str) -> None:
        view = self.view
        pieces = await asyncio.to_thread(self.pages.download, view)
        piece = await asyncio.to_thread(next, pieces, b"")
        named = view.model_dump(include={"scale", "community", "window"}, exclude_none=True)
        name = "-".join(f"{key}-{value}" for key, value in named.items()) or "nodes"
        self.set_header("Content-Type", "text/csv; charset=utf-8")
        self.set_header("Content-Disposition", f'attachment; filename="{name}.csv"')
        try:
            while piece:
                self.write(piece)
                await self.flush()
                piece = await asyncio.to_thread(next, pieces, b"")
        except iostream.StreamClosedError, MesographError:
            self.detach().close()  # or half a file would pass for the whole


class Asset(Guarded):
    async def answer(self, *path: str) -> None:
        if (name := path[0]) not in ASSETS:
            await super().answer()
        bokeh = Path(str(getattr(find_spec("bokeh"), "origin", ""))).parent / "server" / "static" / "js"
        self.write(
            ((bokeh if name.startswith("bokeh") else Path(__file__).parent / "static") / name).read_bytes()
        )
        self.set_header("Content-Type", f"{ASSETS[name]}; charset=utf-8")
        self.set_header("Cache-Control", "private, max-age=86400")


async def serve(result: Result, port: int, started: Callable[[str], None]) -> None:
    """Serve until cancelled. `started` is given the address of the first view."""
    token = secrets.token_urlsafe(24)
    routes: Any = [
        ("/", Page),
        ("/figure", Figure),
        (f"/({'|'.join(CURVES)})\\.svg", Curve),
        ("/members\\.csv", Download),
        ("/static/([a-z.]+)", Asset),
    ]
    settings: dict[str, Any] = {"pages": Pages(result), "token": token, "drawing": asyncio.Lock()}
    application = web.Application(
        routes, default_handler_class=Guarded, log_function=lambda _: None, **settings
    )
    try:
        sockets = netutil.bind_sockets(port, HOST)
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {error.strerror}. Give another --port, or none for a free one."
        ) from None
    server = httpserver.HTTPServer(application, max_body_size=1024)
    server.add_sockets(sockets)
    try:
        started(f"http://{HOST}:{sockets[0].getsockname()[1]}/?token={token}")
        with suppress(MesographError):  # a page that needs the same file will report it
            for step in settings["pages"].catalogue.reading_ahead():
                await asyncio.to_thread(step)
        await asyncio.Event().wait()
    finally:
        server.stop()
        await server.close_all_connections()
