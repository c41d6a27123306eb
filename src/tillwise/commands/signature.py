"""Expose a command's options dataclass as keyword parameters of its function.

The options are declared once. Editors and mypy see them through a ParamSpec, `inspect` through
`__signature__`, and `help()` through the generated docstring.
"""

import ast
import inspect
import sys
import textwrap
from collections.abc import Callable
from functools import cache, wraps
from itertools import pairwise
from typing import Any, Protocol

from tillwise.options import ModelSource, Source, strip_annotated
from tillwise.runtime.fork_guard import fork_safe

_PLACEHOLDER = "{options}"


class DataCommand[**Keywords, Options, Result](Protocol):
    def __call__(self, data: Source, *args: Keywords.args, **kwargs: Keywords.kwargs) -> Result: ...

    def with_options(self, data: Source, options: Options) -> Result: ...


class ModelCommand[**Keywords, Options, Result](Protocol):
    def __call__(
        self, model: ModelSource, data: Source, *args: Keywords.args, **kwargs: Keywords.kwargs
    ) -> Result: ...

    def with_options(self, model: ModelSource, data: Source, options: Options) -> Result: ...


class _DataDecorator[**Keywords, Options](Protocol):
    def __call__[Result](
        self, function: Callable[[Source, Options], Result]
    ) -> DataCommand[Keywords, Options, Result]: ...


class _ModelDecorator[**Keywords, Options](Protocol):
    def __call__[Result](
        self, function: Callable[[ModelSource, Source, Options], Result]
    ) -> ModelCommand[Keywords, Options, Result]: ...


def expand_options_signature[**Keywords, Options](
    options_class: Callable[Keywords, Options],
) -> _DataDecorator[Keywords, Options]:
    """Turn ``function(data, options)`` into ``function(data, **option_fields)``.

    The line ``{options}`` in the docstring becomes a numpydoc entry for each option. The original
    function stays available as the attribute `with_options`.
    """
    return lambda function: _expand_signature(function, options_class)


def expand_model_options_signature[**Keywords, Options](
    options_class: Callable[Keywords, Options],
) -> _ModelDecorator[Keywords, Options]:
    """As `expand_options_signature`, for ``function(model, data, options)``."""
    return lambda function: _expand_signature(function, options_class)


def _expand_signature(function: Callable[..., Any], options_class: Any) -> Any:
    original = inspect.signature(function)
    *positionals, _ = original.parameters.values()
    keywords = [
        parameter.replace(annotation=strip_annotated(parameter.annotation))
        for parameter in inspect.signature(options_class).parameters.values()
    ]
    signature = original.replace(parameters=[*positionals, *keywords])

    @wraps(function)
    def call_with_keywords(*args: Any, **kwargs: Any) -> Any:
        arguments = signature.bind(*args, **kwargs).arguments
        sources = [arguments.pop(parameter.name) for parameter in positionals]
        return function(*sources, options_class(**arguments))

    command: Any = fork_safe(call_with_keywords)
    command.__signature__, command.with_options = signature, function
    if function.__doc__:
        entries = _format_parameters(options_class, keywords)
        command.__doc__ = inspect.cleandoc(function.__doc__).replace(_PLACEHOLDER, entries)
    return command


def _format_parameters(options_class: type, parameters: list[inspect.Parameter]) -> str:
    descriptions: dict[str, str] = {}
    for base in reversed(options_class.__mro__[:-1]):
        descriptions |= _read_field_docstrings(base.__module__).get(base.__name__, {})
    lines = []
    for parameter in parameters:
        annotation = inspect.formatannotation(parameter.annotation).replace("collections.abc.", "")
        lines.append(f"{parameter.name} : {annotation}, default={parameter.default!r}")
        description = descriptions.get(parameter.name, "")
        lines += textwrap.wrap(description, 88, initial_indent="    ", subsequent_indent="    ")
    return "\n".join(lines)


@cache
def _read_field_docstrings(module_name: str) -> dict[str, dict[str, str]]:
    """Return them by class and field. Python keeps no attribute docstrings at run time."""
    try:
        module = ast.parse(inspect.getsource(sys.modules[module_name]))
    except OSError:
        return {}
    docstrings: dict[str, dict[str, str]] = {}
    for node in module.body:
        if isinstance(node, ast.ClassDef):
            for pair in pairwise(node.body):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        docstrings.setdefault(node.name, {})[name] = text
    return docstrings
