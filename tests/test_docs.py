"""Runs the examples of README.md and of each page in docs/.

A page's `sh` and `python` blocks run in order, in a folder that starts with edges.parquet and truth.parquet.
Of the shell's lines, those that call `mesograph` are run. Above a block, `<!-- not run -->` has it only
checked for unknown options, and `<!-- file: NAME -->` saves it as a file. `<!-- data: NAME -->` anywhere
copies in a public data file.
"""

import ast
import re
import shlex
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from graphs import data_file

import mesograph as mg
from mesograph.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(
    r"^(?:<!-- (?P<mark>not run|file: \S+) -->\n+)?```(?P<language>\w*)\n(?P<code>.*?)^```$", re.M | re.S
)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands(script):
    lines = script.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("mesograph ")]


@each_page
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    graph = mg.generate("lfr", nodes=300, mixing=0.2)
    pq.write_table(graph.edges, "edges.parquet")
    pq.write_table(graph.truth, "truth.parquet")
    text, names = page.read_text("utf-8"), {}
    for name in re.findall(r"<!-- data: (\S+) -->", text):
        shutil.copy(data_file(name), tmp_path)
    for block in BLOCK.finditer(text):
        mark, language, code = block.groups("")
        if mark.startswith("file: "):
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


def test_a_command_that_is_not_run_is_still_checked():
    assert main(["communities", "a", "b", "--k", "3", "--help"]) == 0
    assert main(["communities", "a", "b", "--no-such-option", "--help"]) == 2
