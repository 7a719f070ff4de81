"""The real commands, on real clusters."""

import os

import psycopg
import pytest

from tasker_site.cluster import Cluster
from tasker_site.postgres_programs import find_programs
from tests.builders import ROOT, task
from tests.processes import Installation

NEWER = "INSERT INTO django_migrations (app, name, applied) VALUES ('monitor', '9999_later', now())"


def contents(tasker):
    tables = tasker.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    found = {name: tasker.sql(f"SELECT t::text FROM {name} t ORDER BY 1") for (name,) in tables}
    found["monitor_action"] = tasker.sql("SELECT t::text FROM monitor_action t WHERE action <> 'restore'")
    return found | {"functions": tasker.sql("SELECT * FROM get_task_execution_context(1)")}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    tasker = Installation(tmp_path_factory.mktemp("backups") / "home")
    with Cluster(tasker.home).in_use():
        tasker.store(task("naïve \\. 'a'", {"started_at": "2026-03-14T01:00:00Z", "message": "\\.\n\tx"}))
        tasker.json("import", ROOT / "examples/dbt/target")
        tasker.run("token", "ci")
        tasker.file = tasker.home.parent / "all.dump"
        assert tasker.run("backup", tasker.file).returncode == 0
        yield tasker


def test_a_backup_comes_back_whole_and_goes_over_nothing_unasked(source, tmp_path):
    assert source.file.stat().st_mode & 0o777 == 0o600
    target = Installation(tmp_path / "home")
    with Cluster(target.home).in_use():
        assert "this database is empty" in target.run("backup", source.file).stderr
        assert "Restored 2 runs" in target.run("restore", source.file).stdout
        assert contents(target) == contents(source)
        assert target.store(task("a", (0, 1)), key="next") == 3
        changed = contents(target)
        cut = tmp_path / "cut.dump"
        cut.write_bytes(source.file.read_bytes()[:-3000])
        assert "is not empty" in target.run("restore", source.file).stderr
        assert "nothing was restored" in target.run("restore", cut, "--replace").stderr
        with psycopg.connect(Cluster(target.home).conninfo) as dispatcher:
            dispatcher.execute("SELECT pg_advisory_lock(1)")
            assert "stop it first" in target.run("restore", source.file, "--replace").stderr
        assert contents(target) == changed
        assert target.run("restore", source.file, "--replace").returncode == 0
        assert contents(target) == contents(source)


def test_another_file_is_neither_overwritten_nor_restored(source, tmp_path):
    (notes := tmp_path / "notes").write_text("mine")
    assert "is not a backup" in source.run("backup", notes).stderr
    assert "not a file that `backup` wrote" in source.run("restore", notes, "--replace").stderr
    assert notes.read_text() == "mine"


def test_a_database_or_a_backup_from_a_newer_release_is_refused_untouched(source, tmp_path):
    source.sql(NEWER)
    before = contents(source)
    for command in ["runs"], ["migrate"], ["serve", "--port", "0"]:
        assert "from a newer release" in source.run(*command).stderr
    assert source.run("backup", tmp_path / "newer.dump").returncode == 0
    assert "from a newer release" in source.run("restore", tmp_path / "newer.dump", "--replace").stderr
    assert contents(source) == before
    source.sql("DELETE FROM django_migrations WHERE name = '9999_later'")


def test_client_programs_that_are_newer_than_the_server_restore(source, tmp_path):
    programs = tmp_path / "bin"
    programs.mkdir()
    (programs / "psql").symlink_to(find_programs() / "psql")
    newer = f'#!/bin/sh\necho "SET a_later_timeout = 0;"; exec {find_programs() / "pg_restore"} "$@"\n'
    (programs / "pg_restore").write_text(newer)
    (programs / "pg_restore").chmod(0o755)
    source.sql("CREATE DATABASE outside")
    outside = Installation(
        tmp_path / "home",
        DATABASE_URL=psycopg.conninfo.make_conninfo(Cluster(source.home).conninfo, dbname="outside"),
        TASKER_POSTGRES_BIN=str(programs),
        PATH=f"{programs}:{os.environ['PATH']}",
    )
    assert "Restored 2 runs" in outside.run("restore", source.file).stdout
