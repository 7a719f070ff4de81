import hashlib
import secrets

from django.contrib.auth.models import User
from django.db import models


class Profile(models.Model):
    """A user without one is a viewer in the installation's time zone."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="profile")
    is_operator = models.BooleanField(default=False)
    timezone = models.CharField(max_length=100, blank=True)

    def __str__(self) -> str:
        return str(self.user)


class Token(models.Model):
    """An API token. Only its hash is kept, and the first characters, by which to recognise it."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    prefix = models.CharField(max_length=16, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)
    last_used_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        verbose_name = "API token"

    def __str__(self) -> str:
        return f"{self.prefix}…"

    @classmethod
    def issue(cls, user: User) -> str:
        secret = f"tasker_{secrets.token_urlsafe(32)}"
        cls.objects.create(user=user, digest=cls.digest_of(secret.encode()), prefix=secret[:12])
        return secret

    @staticmethod
    def digest_of(secret: bytes) -> str:
        # A token is 256 random bits, so a slow hash would add nothing.
        return hashlib.sha256(secret).hexdigest()
