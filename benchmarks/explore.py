"""Times `mesograph explore` in Chromium on a result of 10M nodes, and measures its memory. Linux only.

The result is synthetic, and is written once, by the code that writes real ones: labelled nodes in 64 parts,
in no order of community, at four scales. A time runs until the page is loaded and its figure is drawn.
Steps follow each other with no pause. Each run starts a new server, and a step's fastest time counts.
"""

import argparse
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from inputs import CACHE
from playwright.sync_api import sync_playwright
from table import Line, markdown

import mesograph as mg
from mesograph.engine.runner import Derived, Runner
from mesograph.io.claim import Claim
from mesograph.io.results.folder import is_whole, publish

FIRST_SECONDS, CLICK_SECONDS, GIGABYTES = 3, 1, 1
PARTS = 64
SYLLABLES = [consonant + vowel for consonant in "bdfghklmnprstvz" for vowel in "aeiouü"]
FLAGS = [f"--disable-{each}" for each in ("gpu", "quic", "background-networking", "component-update", "sync")]


class Synthetic:
    def __init__(self, nodes, text_ids):
        self.nodes, self.text_ids = nodes, text_ids
        self.counts = [12, 400, nodes // 1000, nodes // 40]
        self.ties = [78, 40_000, nodes // 4, 2 * nodes]
        random = np.random.default_rng(0)
        finest = (self.counts[-1] * random.random(nodes) ** 1.5).astype(np.int32)
        self.labels = [self.coarser(finest, scale).astype(np.int32) for scale in range(4)]

    def coarser(self, finest, scale):
        return finest.astype(np.int64) * self.counts[scale] // self.counts[-1]

    def ids(self, numbers):
        ids = pa.array(numbers * 7919 % 1_000_000_007 if self.text_ids else numbers)
        return pc.binary_join_element_wise("A5", ids.cast(pa.string()), "") if self.text_ids else ids

    def names(self, numbers):
        mixed, count = numbers * 2_654_435_761 % len(SYLLABLES) ** 6, len(SYLLABLES)
        pieces = [pa.array(SYLLABLES).take(mixed // count**at % count) for at in range(6)]
        return pc.utf8_title(pc.binary_join_element_wise(*pieces[:2], " ", *pieces[2:], ""))

    def block(self, part):
        return np.arange(self.nodes * part // PARTS, self.nodes * (part + 1) // PARTS)

    def node_part(self, part):
        numbers, random = self.block(part), np.random.default_rng(part)
        scales = {
            f"scale_{at + 1}": labels[numbers].astype(np.int64) for at, labels in enumerate(self.labels)
        }
        degree = random.geometric(0.05, len(numbers))
        strength = degree * random.random(len(numbers))
        columns = {"node": self.ids(numbers), "label": self.names(numbers), "community": scales["scale_3"]}
        columns |= {**scales, "degree": degree, "strength": strength}
        inside = random.random(len(numbers))
        return pa.table(columns | {"internal_strength": strength * inside, "participation": 1 - inside**2})

    def membership_part(self, scale, part):
        """A fifth of the nodes are in a second community."""
        numbers, random = self.block(part), np.random.default_rng(part)
        numbers = np.repeat(numbers, 1 + (numbers % 5 == 0))
        second = np.diff(numbers, prepend=-1) == 0
        share = np.where(second, 0.5 * random.random(len(numbers)), 0)
        share = np.where(second, share, 1 - np.roll(share, -1))
        community = (self.labels[scale][numbers].astype(np.int64) + second) % self.counts[scale]
        columns = {"node": self.ids(numbers), "community": community, "share": share}
        return pa.table({"scale": np.full(len(numbers), scale + 1), **columns})

    def communities(self):
        tables = []
        for scale, (count, labels) in enumerate(zip(self.counts, self.labels, strict=True)):
            size, random = np.bincount(labels, minlength=count), np.random.default_rng(scale)
            parent = np.zeros(count, np.int64)
            parent[labels] = self.labels[scale - 1]
            top, offsets = (
                random.integers(self.nodes, size=5 * count),
                5 * np.arange(count + 1, dtype=np.int32),
            )
            columns = {"scale": np.full(count, scale + 1), "recommended": np.full(count, scale == 2)}
            columns |= {"community": np.arange(count), "size": size, "internal_weight": 3.5 * size}
            columns |= {
                "conductance": random.random(count),
                "parent": pa.array(parent, mask=np.full(count, not scale)),
            }
            columns["top_nodes"] = pa.ListArray.from_arrays(offsets, self.ids(top))
            columns["top_labels"] = pa.ListArray.from_arrays(offsets, self.names(top))
            tables.append(pa.table(columns))
        return pa.concat_tables(tables)

    def tie_part(self, scale, part, parts):
        count, random = self.counts[scale], np.random.default_rng(part)
        first = random.integers(count * part // parts, count * (part + 1) // parts, self.ties[scale] // parts)
        pairs = np.unique(
            first * count + first + ((count - first) * random.random(len(first)) ** 3).astype(int)
        )
        columns = {"scale": np.full(len(pairs), scale + 1), "from_community": pairs // count}
        columns |= {"to_community": pairs % count, "weight": random.exponential(size=len(pairs))}
        return pa.table(columns | {"expected": random.random(len(pairs))})

    def write(self, out, overlap):
        summary = mg.communities(nx.karate_club_graph()).summary
        summary["input"] |= {"nodes": self.nodes, "edges": 10 * self.nodes, "rows": 10 * self.nodes}
        summary["scales"] = [summary["scales"][0] | {"communities": count} for count in self.counts]
        summary |= {"recommended_scale": 3, "communities": self.counts[2]}
        tables = {
            "nodes": [Derived(self.node_part, part) for part in range(PARTS)],
            "communities": [Derived(self.communities)],
            "community_edges": [
                Derived(self.tie_part, scale, part, parts)
                for scale, parts in enumerate([1, 1, 8, 32])
                for part in range(parts)
            ],
        }
        if overlap:
            tables["memberships"] = [
                Derived(self.membership_part, scale, part) for scale in range(4) for part in range(PARTS)
            ]
        with Claim(str(out)) as claim:
            publish(claim, summary, tables, Runner(2))


def steps(page):
    """Each step's name, and what a user does for it."""

    def click(selector):
        return lambda: page.locator(selector).first.dispatch_event("click")

    def search(text):
        page.fill("[type=search]", text)
        return lambda: page.keyboard.press("Enter")

    yield "A community of scale 2", click(".communities a")
    yield "Its part at scale 3", click(".communities li:nth-child(7) a")
    yield "Its part at scale 4", click(".communities li:nth-child(3) a")
    yield "A neighbour", click(".communities a")
    node, label = (page.locator("#members tbody td").nth(at).inner_text() for at in (0, 1))
    yield "Search for an id", search(node)
    yield "Search for a label, in lower case", search(label.lower())
    yield "The node", click("tbody a")
    yield "Search for a part of many labels", search("mako")
    yield "Search for one letter", search("a")
    yield "Search for what is not there", search("Kowalski")
    yield "Back to the map", click(".home")
    yield "The map of scale 4", click("#scale-4")
    yield "The map of scale 1", click("#scale-1")
    yield "The largest community", click(".communities a")
    yield "Its members by label", click("#sort-label")
    yield "Their last page", click("#page-last")


def timed(page, action, began=None):
    began = began or time.perf_counter()
    with page.expect_navigation() as navigation:
        action()
    assert navigation.value.ok, page.inner_text("main")
    page.wait_for_function("() => !document.querySelector('#figure[data-source]:not([data-drawn])')")
    return time.perf_counter() - began


def measure(out, page):
    began = time.perf_counter()
    command = [sys.executable, "-m", "mesograph", "explore", out, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http\S+", server.stdout.readline())[0]
            first = timed(page, lambda: page.goto(address), began)
            yield ("The first view, from the command's start", first, FIRST_SECONDS, "s")
            for name, action in steps(page):
                yield (name, timed(page, action), CLICK_SECONDS, "s")
            with page.expect_download() as download:
                page.click("[download]")
            download.value.path()
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]
            yield ("The server's peak memory, after their download", int(peak) * 1024 / 1e9, GIGABYTES, "GB")
        finally:
            server.terminate()


def line(work, value, target, unit):
    cells = Line(
        work, measured=f"{value:.2f} {unit}", target=f"under {target} {unit}", met=value < target
    ).cells()
    return [cells[0], *cells[3:]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=10_000_000)
    parser.add_argument("--text-ids", action="store_true", help="ids are text too, beside the labels")
    parser.add_argument("--overlap", action="store_true", help="add a table of memberships")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--write-only", action="store_true", help="prepare the result, and measure nothing")
    given = parser.parse_args()
    out = CACHE / f"explore-{given.nodes}{'-text' * given.text_ids}{'-overlap' * given.overlap}"
    if not is_whole(str(out)):
        Synthetic(given.nodes, given.text_ids).write(out, given.overlap)
    if not given.write_only:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
            page = browser.new_page(viewport={"width": 1360, "height": 820})
            runs = [list(measure(out, page)) for _ in range(given.runs)]
        rows = [line(*(max if step[0][-1] == "GB" else min)(step)) for step in zip(*runs, strict=True)]
        print(markdown(["Step", "Measured", "Target", "Verdict"], rows))


if __name__ == "__main__":
    main()
