"""Runs the examples of README.md and of each page in docs/.

A page's `sh` and `python` blocks run in order, in a folder that starts with edges.parquet and truth.parquet.
Of the shell's lines, those that call `mesograph` are run. Above a block, `<!-- not run -->` has it only
checked for unknown options, `<!-- file: NAME -->` saves it as a file, and `<!-- printed -->` says that the
block before printed it.
"""

import ast
import re
import runpy
import shlex
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import mesograph as mg
from mesograph.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(
    r"^(?:<!-- (?P<mark>not run|printed|file: \S+) -->\n+)?```(?P<language>\w*)\n(?P<code>.*?)^```$",
    re.M | re.S,
)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def commands(script):
    lines = script.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("mesograph ")]


@each_page
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    graph = mg.generate("lfr", nodes=300, mixing=0.2)
    pq.write_table(graph.edges, "edges.parquet")
    pq.write_table(graph.truth, "truth.parquet")
    names = {}
    for block in BLOCK.finditer(page.read_text("utf-8")):
        mark, language, code = block.groups("")
        printed = capsys.readouterr().out
        if mark == "printed":
            assert " ".join(code.split()) in " ".join(printed.split()), printed
        elif mark.startswith("file: "):
            Path(mark.removeprefix("file: ")).write_text(code, "utf-8")
        elif language == "python":
            tree = ast.parse(code, page.name)
            if not mark:
                exec(compile(tree, page.name, "exec"), names)
        elif language == "sh":
            for arguments in commands(code):
                # An unknown option fails before --help is acted on.
                status = main([*arguments, "--help"] if mark else arguments)
                assert status == 0, f"mesograph {shlex.join(arguments)}\n{capsys.readouterr().err}"


@each_page
def test_the_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_says_what_the_code_says():
    for path, text in runpy.run_path(ROOT / "docs/write_reference.py")["pages"]().items():
        assert path.read_text("utf-8") == text, "Run `make docs`, and commit docs/reference."


def test_a_command_that_is_not_run_is_still_checked():
    assert main(["communities", "a", "b", "--k", "3", "--help"]) == 0
    assert main(["communities", "a", "b", "--no-such-option", "--help"]) == 2
