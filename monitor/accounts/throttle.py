"""Slows the guessing of passwords. Someone else's guesses from one address lock no user out."""

from datetime import timedelta

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.utils import timezone

from monitor.accounts.models import SignInTry

WINDOW_MINUTES = 15
MOST_OF_BOTH, MOST_OF_EITHER = 5, 50  # for one name from one address; for a name, or for an address


def admit(username: str, address: str) -> QuerySet[SignInTry]:
    """Counts the try first, so that many at once cannot slip through. Gives those that a success forgives."""
    tries = SignInTry.objects
    tries.filter(at__lt=timezone.now() - timedelta(minutes=WINDOW_MINUTES)).delete()
    # With the password's hash, so that setting a new one lifts the lock on that name.
    password = User.objects.filter(username=username).values_list("password", flat=True).first()
    name = SignInTry.digest_of(f"{username} {password}")
    this = tries.create(name=name, address=address)
    own = tries.filter(name=name, address=address)
    either = max(tries.filter(name=name).count(), tries.filter(address=address).count())
    if own.count() > MOST_OF_BOTH or either > MOST_OF_EITHER:
        this.delete()
        raise ValidationError(f"Too many sign-ins have failed. Try again in {WINDOW_MINUTES} minutes.")
    return own
