from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.management.base import CommandParser
from django.db import transaction

from monitor.accounts.models import Token
from monitor.accounts.roles import ROLES, role_of, set_role
from monitor.lib import terminal
from monitor.lib.refusals import Refusal, quote


class Command(terminal.Command):
    help = "Print a new API token for a user, creating the user if need be."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user", metavar="USER")
        parser.add_argument("--role", choices=ROLES, help="set the user's role (a new user is a viewer)")
        parser.add_argument("--scenario", help="the token can only report this scenario's jobs")
        parser.add_argument("--namespace", default="", help="of that scenario (default: default)")

    @transaction.atomic
    def handle(self, *args: Any, **options: Any) -> None:
        scenario, namespace = options["scenario"], options["namespace"]
        if (scenario is not None and not 0 < len(scenario) <= 250) or len(namespace) > 250:
            raise Refusal("--scenario and --namespace should have 1 to 250 characters")
        if namespace and not scenario:
            raise Refusal("--namespace goes with --scenario")
        existing = User.objects.filter(username=options["user"]).first()
        user = existing or _new_user(options["user"])
        if not user.is_active:
            raise Refusal(f"the user {quote(user.username)} is deactivated")
        if scenario and not existing:
            options["role"] = options["role"] or "operator"
        if scenario and (options["role"] or role_of(user)) == "viewer":
            raise Refusal(
                f"a viewer cannot report jobs; add --role operator, or name another user than {user}"
            )
        if options["role"] not in (None, role_of(user)):
            if existing:
                self.console(errors=True).print(f"{user} was {role_of(user)}, and is now {options['role']}.")
            set_role(user, options["role"])
        self.stdout.write(Token.issue(user, namespace=namespace, scenario=scenario or ""))


def _new_user(name: str) -> User:
    user = User(username=name)
    user.set_unusable_password()
    try:
        user.full_clean()
    except ValidationError as error:
        raise Refusal(f"{quote(name)}: {' '.join(error.messages)}") from None
    user.save()
    return user
