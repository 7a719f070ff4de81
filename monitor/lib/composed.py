"""For queries that run all the time. The ORM takes longer to compose one than PostgreSQL to answer it."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial, wraps
from typing import Any, ParamSpec, TypeVar

from django.db import DEFAULT_DB_ALIAS
from django.db.models import Expression, Field, Q, QuerySet
from django.db.models.query import get_related_populators

from monitor.lib.instances import instance_of
from monitor.lib.postgres import as_tuple, fetch, is_among

Row = TypeVar("Row")
Arguments = ParamSpec("Arguments")
MOST_SHAPES = 100


def composed_once(query: Callable[Arguments, QuerySet[Any, Row]]) -> Callable[Arguments, list[Row]]:
    """Gives the rows of the query, as models or as the tuples of a `values_list`. No row is kept.

    `query` is called with stand-ins for its positional arguments. So it may only pass those to a lookup or,
    for `Ids`, call their `of`, and it must not read the clock. It is called again for other keywords.
    """

    @lru_cache(MOST_SHAPES)
    def statement(argument_count: int, shape: tuple[tuple[str, Any], ...]) -> Statement:
        return Statement(partial(query, **dict(shape)), argument_count)

    @wraps(query)
    def rows(*arguments: Arguments.args, **shape: Arguments.kwargs) -> list[Row]:
        return statement(len(arguments), tuple(shape.items())).rows(arguments)

    return rows


class _Argument(Expression):
    def __init__(self, position: int) -> None:
        super().__init__(Field())
        self.position = position

    def as_sql(self, *_: Any, **__: Any) -> Any:
        return "%s", [self]

    def of(self, field: str) -> Q:
        return is_among(field, self)


class Statement:
    def __init__(self, query: Callable[..., QuerySet[Any, Any]], argument_count: int) -> None:
        self.query, rows = query, query(*map(_Argument, range(argument_count)))
        compiler: Any = rows.query.get_compiler(DEFAULT_DB_ALIAS)
        self._compiler, (self.text, self._parameters) = compiler, compiler.as_sql()
        self._converters = compiler.get_converters([column for column, *_ in compiler.select])
        self._is_of_models = rows.query.default_cols
        if self._is_of_models:
            self._fields = [
                compiler.select[at][0].target.attname for at in compiler.klass_info["select_fields"]
            ]
            self._related = get_related_populators(compiler.klass_info, compiler.select, DEFAULT_DB_ALIAS)  # type: ignore[call-arg]

    def parameters(self, arguments: Sequence[Any]) -> list[Any]:
        return [arguments[it.position] if isinstance(it, _Argument) else it for it in self._parameters]

    def rows(self, arguments: Sequence[Any]) -> list[Any]:
        rows = fetch(as_tuple, self.text, *self.parameters(arguments))
        converted = self._compiler.apply_converters(rows, self._converters) if self._converters else rows
        return list(map(self._model if self._is_of_models else tuple, converted))

    def _model(self, row: Sequence[Any]) -> Any:
        model = instance_of(self._compiler.query.model, self._fields, row)
        for related in self._related:
            related.populate(row, model)
        return model
