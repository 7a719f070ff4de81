import pytest

from tests.monitor.sources.commands.reporting import client_of


@pytest.fixture
def sender(operator):
    return client_of(operator.user)
