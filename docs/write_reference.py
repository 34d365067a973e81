"""Writes the pages of docs/reference from the commands, the docstrings and the declared columns.

`make docs` runs it. The pages are committed, so that they can be read without a build.
"""

import inspect
import re
from annotationlib import Format
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import typer

import mesograph as mg
from mesograph.cli.main import application
from mesograph.io.report.plots import TITLES, Plots
from mesograph.io.results.columns import CONTENTS, TABLES
from mesograph.jobs.tables.line_graph import LineGraph
from mesograph.jobs.tools.compare import Comparison
from mesograph.jobs.tools.generate import Benchmark
from mesograph.options import InputOptions, Options, RunOptions, flag

FOLDER = Path(__file__).parent / "reference"
NOTICE = "<!-- Written by docs/write_reference.py. Change the code, and run `make docs`. -->"
GROUP = typer.main.get_command(application())
COMMANDS = GROUP.commands
SHARED = {"Input options": InputOptions, "Run options": RunOptions}


def table(heading: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in [heading, *rows]]
    return "\n".join([lines[0], "|---" * len(list(heading)) + "|", *lines[1:]])


def listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def shared_with(model: type[Options], meanings: dict[str, str]) -> set[str]:
    """Which of these are the model's options. The name is not enough: `generate` has a `nodes` of its own."""
    return {name for name, field in model.model_fields.items() if meanings.get(name) == field.description}


def link_to(title: str, taken: set[str], spell: Callable[[str], str], page: str = "") -> str:
    lacking = [f"`{spell(name)}`" for name in SHARED[title].model_fields if name not in taken]
    link = f"the [{title.lower()}]({page}#{title.lower().replace(' ', '-')})"
    return f"{link} other than {listed(lacking)}" if lacking else link


def commands() -> Iterator[str]:
    yield "# Commands and options"
    yield (
        "`mesograph COMMAND --help` prints the same as this page. The options of a job are also keywords of\n"
        "its [Python call](python.md) and keys of a [job file](../schedules.md), with `_` in place of `-`:\n"
        "`--max-size 50` becomes `max_size=50`."
    )
    yield table(
        ["Command", "What it does"],
        ([f"[`{name}`](#mesograph-{name})", command.help] for name, command in COMMANDS.items()),
    )
    for name, command in COMMANDS.items():
        visible = [each for each in command.params if not each.hidden]
        arguments = [each for each in visible if each.param_type_name == "argument"]
        also = []
        for title, model in SHARED.items():
            if common := shared_with(model, {each.name: each.help for each in visible}):
                visible = [each for each in visible if each.name not in common]
                also.append(link_to(title, common, flag))
        usage = " ".join(each.metavar or each.name.upper() for each in arguments)
        yield f"## `mesograph {name}`"
        yield f"```text\nmesograph {name} {usage}\n```"
        yield command.help
        yield parameters(visible)
        if also:
            yield f"It also takes {listed(also)}."
    for title, model in SHARED.items():
        yield f"## {title}"
        yield inspect.getdoc(model)
        yield parameters(each for each in COMMANDS["communities"].params if each.name in model.model_fields)


def parameters(found: Iterable) -> str:
    def row(each) -> list[str]:
        is_option = each.param_type_name == "option"
        spelt = (
            each.get_help_record(typer.Context(GROUP))[0] if is_option else each.metavar or each.name.upper()
        )
        has_default = each.show_default and each.default is not None and each.default is not False
        meaning = re.sub(r"(?<![\w`])--[a-z-]+", r"`\g<0>`", each.help or "")
        return [f"`{spelt}`", f"`{each.default}`" if has_default else "", meaning]

    return table(["Name", "Default", "Meaning"], map(row, found))


def python() -> Iterator[str]:
    yield "# Python API"
    yield (
        "These are the public names of `import mesograph as mg`, and what they return.\n"
        "`help(mg.communities)` shows the same text, with the meaning of every keyword."
    )
    public = [getattr(mg, name) for name in mg.__all__]
    yield "## Calls"
    for call in filter(inspect.isfunction, public):
        yield from entry(f"### `mg.{call.__name__}`", f"mg.{call.__name__}", call)
    for kind in (mg.Result, mg.Graph, Plots, LineGraph, Comparison, Benchmark):
        yield f"## `{kind.__name__}`"
        yield from docstring(kind)
        if kind in (Comparison, Benchmark):
            yield f"Its fields are {listed([f'`{field}`' for field in kind._fields])}."
            continue
        members = {name: value for base in kind.__mro__[:-1] for name, value in vars(base).items()}
        for name in [*TITLES, "names"] if kind is Plots else sorted(members):
            member = members[name]
            is_own = inspect.isfunction(member) or isinstance(member, property)
            if is_own and member.__doc__ and not name.startswith("_"):
                yield from entry(f"### `{kind.__name__}.{name}`", name, member)
    yield "## Errors"
    errors = [each for each in public if inspect.isclass(each) and issubclass(each, Exception)]
    yield table(
        ["Error", "Is also a", "Meaning"],
        (
            [
                f"`mg.{each.__name__}`",
                ", ".join(f"`{base.__name__}`" for base in each.__bases__),
                each.__doc__,
            ]
            for each in errors
        ),
    )


def entry(heading: str, name: str, member) -> Iterator[str]:
    yield heading
    if inspect.isfunction(member):
        written = inspect.signature(member, annotation_format=Format.STRING)
        has_options = "Other Parameters" in member.__doc__
        own = [
            each.replace(annotation=each.empty)
            for each in written.parameters.values()
            if each.name != "self" and not (has_options and each.kind is each.KEYWORD_ONLY)
        ]
        if has_options:
            own.append(inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD))
        yield f"```text\n{name}{inspect.Signature(own)}\n```"
    yield from docstring(member)


def docstring(member) -> Iterator[str]:
    """A docstring in NumPy's style, as Markdown."""
    summary, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(member) + "\n", flags=re.M)
    yield summary.strip()
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        items = [
            (*heading.partition(" : ")[::2], " ".join(text.split()))
            for heading, text in re.findall(r"^(\S.*)\n((?: +.*\n)*)", body, re.M)
        ]
        if title == "Examples":
            yield f"```pycon\n{body.strip()}\n```"
        elif title == "Returns":
            yield "\n".join(f"**Returns** `{kind}`. {text}" for kind, _, text in items)
        elif title == "Other Parameters":
            yield from keywords(items)
        else:
            yield table([title[:-1], "Type", "Meaning"], ([f"`{name}`", *rest] for name, *rest in items))


def keywords(items: list[tuple[str, str, str]]) -> Iterator[str]:
    """The options are described once, under the commands. Only Python's own are described here."""
    meanings = {name: text for name, _, text in items}
    groups = []
    for title, model in SHARED.items():
        if common := shared_with(model, meanings):
            groups.append(link_to(title, common, str, "commands.md"))
            meanings = {name: text for name, text in meanings.items() if name not in common}
    flags = {each.name for command in COMMANDS.values() for each in command.params if each.opts[0][0] == "-"}
    own = [f"`{name}`" for name in meanings if name in flags]
    yield (f"Its own [options](commands.md): {listed(own)}. " if own else "") + (
        f"It takes {', '.join(groups)}, and these keywords:"
    )
    yield table(
        ["Keyword", "Meaning"], ([f"`{name}`", meanings[name]] for name in meanings if name not in flags)
    )


def tables() -> Iterator[str]:
    yield "# Tables and columns"
    yield (
        "A [result](../results.md) has the tables that its job writes. A column that applies only to some\n"
        "jobs or options is absent otherwise. Each column's meaning is also in the file, as the Arrow\n"
        "field's `description`."
    )
    for name, columns in TABLES.items():
        yield f"## `{name}.parquet`"
        yield CONTENTS[name]
        yield table(["Column", "Kind", "Meaning"], ([f"`{key}`", *value] for key, value in columns.items()))


def pages() -> dict[Path, str]:
    return {
        FOLDER / f"{page.__name__}.md": "\n\n".join([NOTICE, *page()]) + "\n"
        for page in (commands, python, tables)
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
