"""A running explorer, and a reader of its pages."""

import asyncio
import http.client
import json
import threading
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from html.parser import HTMLParser
from urllib.parse import parse_qs, urlencode, urlsplit

import mesograph as mg
from mesograph.engine.runner import Runner, hold
from mesograph.explore.server import serve
from mesograph.io.claim import Claim
from mesograph.io.results.folder import publish


class Page(HTMLParser):
    """The text, tags and links of a page, and the cells of each of its tables."""

    def __init__(self, html):
        super().__init__()
        self.text, self.tags, self.links, self.tables, self.in_cell = "", [], [], [], False
        self.feed(html)
        self.text = " ".join(self.text.split())
        self.tables = [[[" ".join(c.split()) for c in row] for row in rows if row] for rows in self.tables]

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("href", "src", "data-source", "data-bokeh")]
        if tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag == "td":
            self.tables[-1][-1].append("")
        self.in_cell = tag == "td" or (self.in_cell and tag != "tr")

    def handle_endtag(self, tag):
        self.in_cell &= tag != "table"

    def handle_data(self, data):
        self.text += data
        if self.in_cell:
            self.tables[-1][-1][-1] += data

    def views(self, *names):
        """The values of these arguments, in each link that has them all."""
        queries = [parse_qs(urlsplit(link).query) for link in self.links]
        return [tuple(query[name][0] for name in names) for query in queries if set(names) <= set(query)]


class Explorer:
    def __init__(self, address):
        self.address = address
        self.port, self.token = urlsplit(address).port, address.partition("token=")[2]

    def request(self, target, method="GET", headers=()):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(method, target, headers=dict(headers))
        response = connection.getresponse()
        content = response.read()
        connection.close()
        return response, content

    def get(self, path="", /, status=200, **view):
        response, content = self.request(f"/{path}?{urlencode({'token': self.token, **view})}")
        assert response.status == status, content[-500:]
        return content

    def page(self, status=200, **view):
        return Page(self.get(status=status, **view).decode())

    def figure(self, status=200, **view):
        while (answer := json.loads(self.get("figure", status=status, **view))).get("again"):
            pass
        return answer


@contextmanager
def exploring(out):
    started = Future()

    async def run():
        task, loop = asyncio.current_task(), asyncio.get_running_loop()
        with suppress(asyncio.CancelledError):
            await serve(result, 0, lambda address: started.set_result((address, loop, task)))

    result = mg.read_result(out)
    thread = threading.Thread(target=asyncio.run, args=[run()], daemon=True)
    thread.start()
    address, loop, task = started.result(60)
    try:
        yield Explorer(address)
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()


def rewrite(result, out, part_rows, summary=(), **tables):
    """Write a result again with other tables, and with every table in parts of so many rows."""
    tables = {name: result.arrow(name) for name in result.tables} | tables
    parts = {
        name: [hold(table.slice(first, part_rows)) for first in range(0, max(len(table), 1), part_rows)]
        for name, table in tables.items()
    }
    with Claim(str(out)) as claim:
        publish(claim, result.summary | dict(summary), parts, Runner(1))
    return out
