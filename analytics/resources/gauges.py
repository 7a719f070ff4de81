"""What `tasker sample` measures."""

from datetime import datetime
from typing import Any

import psutil
import psycopg

from analytics.resources.schema import SampleDocument
from monitor.lib.refusals import Refusal

ACTIVITY = """
    SELECT count(*) FILTER (WHERE state = 'active'), count(*) FILTER (WHERE wait_event_type = 'Lock')
    FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()
"""


class HostGauge:
    def __init__(self, source: str) -> None:
        self.source = source
        self._times = psutil.cpu_times()

    def read(self, at: datetime) -> list[SampleDocument]:
        """CPU and I/O wait are averages since the last reading."""
        before, self._times = self._times, psutil.cpu_times()
        # A guest's time is already counted as user time.
        spent = {
            name: max(getattr(self._times, name) - getattr(before, name), 0)
            for name in before._fields
            if not name.startswith("guest")
        }
        values = {"Memory": psutil.virtual_memory().percent}
        if whole := sum(spent.values()):
            values = {"CPU": 100 * (1 - (spent["idle"] + spent.get("iowait", 0)) / whole), **values}
            if "iowait" in spent:  # Linux only
                values["I/O wait"] = 100 * spent["iowait"] / whole
        return _samples(self.source, "%", at, values)


class PostgresGauge:
    def __init__(self, address: str, source: str | None) -> None:
        self._address = address
        self._connection = self._connect()
        info = self._connection.info
        self.source = (
            source or f"PostgreSQL {'socket' if info.host.startswith('/') else info.host}:{info.port}"
        )
        if self._connection.execute("SELECT 1 WHERE pg_has_role('pg_read_all_stats', 'USAGE')").rowcount == 0:
            user = info.user
            self.close()
            raise Refusal(f"{user} cannot see other users' activity; run GRANT pg_read_all_stats TO {user}")

    def read(self, at: datetime) -> list[SampleDocument]:
        if self._connection.closed:
            self._connection = self._connect()
        ((active, locked),) = self._connection.execute(ACTIVITY).fetchall()
        return _samples(self.source, "connections", at, {"Active": active, "Waiting for a lock": locked})

    def close(self) -> None:
        self._connection.close()

    def _connect(self) -> psycopg.Connection[Any]:
        return psycopg.connect(
            self._address,
            autocommit=True,
            application_name="tasker sample",
            connect_timeout=5,
            tcp_user_timeout=5000,
        )


def _samples(source: str, unit: str, at: datetime, values: dict[str, float]) -> list[SampleDocument]:
    return [
        {"source": source, "series": name, "unit": unit, "at": at, "value": round(value, 1)}
        for name, value in values.items()
    ]
