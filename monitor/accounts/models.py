import hashlib
import secrets

from django.contrib.auth.models import User
from django.db import models
from django.utils.crypto import salted_hmac


class Profile(models.Model):
    """A user without one is a viewer in the installation's time zone."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="profile")
    is_operator = models.BooleanField(default=False)
    timezone = models.CharField(max_length=100, blank=True)
    team = models.JSONField(
        default=dict, db_default={}, help_text="The owner, tag and namespace last chosen."
    )

    def __str__(self) -> str:
        return str(self.user)


class Token(models.Model):
    """An API token. Only its hash is kept, and the first characters, by which to recognise it."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100, blank=True)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    prefix = models.CharField(max_length=16, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)
    last_used_at = models.DateTimeField(null=True, editable=False)
    scenario = models.TextField(
        "only for", editable=False, db_default="", help_text="With one, it can only report that one's jobs."
    )
    namespace = models.TextField(editable=False, db_default="")

    class Meta:
        verbose_name = "API token"

    def __str__(self) -> str:
        return f"{self.prefix}…"

    @classmethod
    def issue(cls, user: User, name: str = "", namespace: str = "", scenario: str = "") -> str:
        secret = f"tasker_{secrets.token_urlsafe(32)}"
        scope = {"namespace": namespace or "default", "scenario": scenario} if scenario else {}
        cls.objects.create(
            user=user, name=name, digest=cls.digest_of(secret.encode()), prefix=secret[:12], **scope
        )
        return secret

    @staticmethod
    def digest_of(secret: bytes) -> str:
        # A token is 256 random bits, so a slow hash would add nothing.
        return hashlib.sha256(secret).hexdigest()


class SignInTry(models.Model):
    """One that has failed, or is being checked."""

    name = models.CharField(max_length=64, db_index=True)
    address = models.TextField(db_index=True)
    at = models.DateTimeField(auto_now_add=True, db_index=True)

    def __str__(self) -> str:
        return f"sign-in from {self.address}"

    @staticmethod
    def digest_of(username: str) -> str:
        # People type their password there by mistake.
        return salted_hmac("sign-in", username, algorithm="sha256").hexdigest()
