"""Command-line flags, derived from the models that define the options."""

from collections.abc import Callable, Collection
from inspect import Parameter, signature
from typing import Annotated, Any, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from mesograph.options import Options, flag

Command = Callable[..., None]
PAIRS = {"directed": "--directed/--undirected", "header": "--header/--no-header"}


def with_options(*models: type[Options], without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command a flag for each field of the models. It receives their values in its `**options`."""

    def decorate(command: Command) -> Command:
        written = signature(command, eval_str=True)
        parameters = [
            given for given in written.parameters.values() if given.kind is not Parameter.VAR_KEYWORD
        ]
        fields = {name: field for model in models for name, field in model.model_fields.items()}
        parameters += [_parameter(name, field) for name, field in fields.items() if name not in without]
        command.__signature__ = written.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def _parameter(name: str, field: FieldInfo) -> Parameter:
    kind: Any = field.annotation
    default = field.default
    if str in get_args(kind):
        kind = str | None  # a column's name or position alike
    elif get_origin(kind) is tuple:
        kind, default = str, ",".join(map(str, default))
    option = typer.Option(PAIRS.get(name, flag(name)), help=field.description, show_default=kind is not bool)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])
