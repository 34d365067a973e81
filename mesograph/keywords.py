"""The keywords of the Python calls, derived from the models that define the options."""

import textwrap
from collections.abc import Callable, Collection
from inspect import Parameter, formatannotation, signature
from os import PathLike
from typing import Any, Protocol, cast, overload

from mesograph.options import Options

Path = str | PathLike[str]
EXAMPLES = "Examples\n--------\n"


# What type checkers see: a call's own arguments, and then the keywords `P` of its model's constructor.
class OnEdges[**P, R](Protocol):
    def __call__(self, edges: Any, *_: P.args, **options: P.kwargs) -> R: ...


class OnLabels[**P, R](Protocol):
    def __call__(self, edges: Any, labels: Any, *_: P.args, **options: P.kwargs) -> R: ...


class OnKind[**P, R](Protocol):
    def __call__(self, kind: str, out: Path | None = None, *_: P.args, **options: P.kwargs) -> R: ...


class OnResult[**P, R](Protocol):
    def __call__(self, result: Any, file: Path, *_: P.args, **options: P.kwargs) -> R: ...


class Decorator[**P](Protocol):
    @overload
    def __call__[R](self, call: OnLabels[[], R]) -> OnLabels[P, R]: ...
    @overload
    def __call__[R](self, call: OnKind[[], R]) -> OnKind[P, R]: ...
    @overload
    def __call__[R](self, call: OnResult[[], R]) -> OnResult[P, R]: ...
    @overload
    def __call__[R](self, call: OnEdges[[], R]) -> OnEdges[P, R]: ...


def keywords_of[**P](model: Callable[P, Options], without: Collection[str] = ()) -> Decorator[P]:
    """Show a call's `**options` as the model's fields: in its signature, its docstring and its type."""
    options = cast(type[Options], model)

    def decorate(call: Any) -> Any:
        written = signature(call)
        own = [each for each in written.parameters.values() if each.kind is not Parameter.VAR_KEYWORD]
        fields = options.model_fields
        # A job's own options come first, then those of each further base.
        declared = dict.fromkeys(name for base in options.__bases__ for name in base.model_fields) | fields  # type: ignore[attr-defined]
        keywords = [
            Parameter(
                name, Parameter.KEYWORD_ONLY, default=fields[name].default, annotation=fields[name].annotation
            )
            for name in declared
            if name not in without and name not in written.parameters
        ]
        call.__signature__ = written.replace(parameters=[*own, *keywords])
        call.__annotations__ = {each.name: each.annotation for each in [*own, *keywords]}
        call.__annotations__["return"] = written.return_annotation
        section = "Other Parameters\n----------------\n" + "".join(_entry(each, options) for each in keywords)
        call.__doc__ = call.__doc__ and call.__doc__.replace(EXAMPLES, f"{section}\n{EXAMPLES}")
        return call

    return cast(Decorator[P], decorate)


def _entry(keyword: Parameter, model: type[Options]) -> str:
    """A field that only widens an option's type has the description of the option."""
    fields = (getattr(base, "model_fields", {}).get(keyword.name) for base in model.__mro__)
    description = next(field.description for field in fields if field and field.description)
    heading = f"{keyword.name} : {formatannotation(keyword.annotation)}, default {keyword.default!r}"
    return "\n    ".join([heading, *textwrap.wrap(description, 96)]) + "\n"
