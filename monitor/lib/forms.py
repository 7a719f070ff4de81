"""Lets a form show a refusal beside its field."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.core.exceptions import ValidationError
from django.utils.text import capfirst

from monitor.lib.refusals import Refusal


@contextmanager
def as_field_error() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise ValidationError(capfirst(f"{refusal}{'.' * (not str(refusal).endswith('?'))}")) from None
