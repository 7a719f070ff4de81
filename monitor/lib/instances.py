"""Makes models of rows. Django's own way sends two signals for each, and sets the fields one by one."""

from collections.abc import Iterable
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS
from django.db.models import Model
from django.db.models.base import ModelState

Instance = TypeVar("Instance", bound=Model)


def instance_of(
    model: type[Instance], columns: Iterable[str], row: Iterable[Any], **related: Model
) -> Instance:
    """As `from_db`. The row may go on past the columns, and the fields that it lacks are deferred."""
    instance, state = model.__new__(model), ModelState()
    vars(state).update(db=DEFAULT_DB_ALIAS, adding=False, fields_cache=related)
    vars(instance).update(zip(columns, row, strict=False), _state=state)
    return instance
