from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.models import User


class ProfileBackend(ModelBackend):
    """Loads the profile with the user, since every page needs its role and time zone."""

    def get_user(self, user_id: int) -> User | None:
        return User.objects.select_related("profile").filter(id=user_id, is_active=True).first()
