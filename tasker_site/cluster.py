"""The private PostgreSQL cluster. The first command to need it starts it, and the last one stops it."""

import fcntl
import hashlib
import os
import pwd
import shutil
import stat
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from psycopg.conninfo import make_conninfo

from monitor.lib.home import locked, make_home
from tasker_site.postgres_programs import OLDEST_MAJOR, find_programs

ROLE = "tasker"
DATABASE = "postgres"
PORT = 5432
LONGEST_SOCKET_FOLDER = 88  # a socket's whole path has to fit in 103 bytes on macOS
STARTUP_SECONDS = 300  # recovery after a crash can be slow


class ClusterError(Exception):
    pass


class Cluster:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.folder = home / "postgres"

    @property
    def socket_folder(self) -> Path:
        plain = str(self.folder).isascii() and not set(str(self.folder)) & set(",'\"\\$`")
        if plain and len(str(self.folder)) <= LONGEST_SOCKET_FOLDER:
            return self.folder
        return Path("/tmp") / f"tasker-{hashlib.sha256(bytes(self.folder)).hexdigest()[:16]}"

    @property
    def conninfo(self) -> str:
        return make_conninfo(host=str(self.socket_folder), port=PORT, user=ROLE, dbname=DATABASE)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Each user holds a shared lock, which the system releases even after `kill -9`."""
        make_home(self.home)
        with (self.home / "users.lock").open("a") as users:
            with locked(self.home / "control.lock"):
                fcntl.flock(users, fcntl.LOCK_SH)
                self._ensure_running()
            try:
                yield
            finally:
                with locked(self.home / "control.lock"):
                    fcntl.flock(users, fcntl.LOCK_UN)
                    try:
                        fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    except BlockingIOError:
                        pass
                    else:
                        self.stop()
                        fcntl.flock(users, fcntl.LOCK_UN)

    @cached_property
    def programs(self) -> Path:
        version_file = self.folder / "data" / "PG_VERSION"
        major = int(version_file.read_text()) if version_file.exists() else None
        if programs := find_programs(major):
            return programs
        wanted = (
            f"{major}, which made the database in {self.folder}," if major else f"{OLDEST_MAJOR} or later"
        )
        package = f"postgresql-{major}" if major else "postgresql"
        raise ClusterError(
            f"PostgreSQL {wanted} was not found. Install it (`sudo apt-get install {package}`, or"
            " `brew install postgresql`), name its programs' folder in TASKER_POSTGRES_BIN,"
            " or set DATABASE_URL to use another server."
        )

    def stop(self, mode: str = "fast") -> None:
        self._run("pg_ctl", "stop", "-D", "{}/data", "-m", mode, check=False)

    def revive(self) -> None:
        """For one who is using it: starts it again if it has stopped."""
        with locked(self.home / "control.lock"):
            self._ensure_running()

    def _ensure_running(self) -> None:
        for folder in {self.folder, self.socket_folder}:
            self._make_private(folder)
        if not (self.folder / "data").exists():
            # Made under another name, so that an interrupted first start leaves no broken database.
            shutil.rmtree(self.folder / "new", ignore_errors=True)
            locale = "C.UTF-8" if os.uname().sysname == "Linux" else "en_US.UTF-8"
            self._run("initdb", "-D", "{}/new", "-E", "UTF8", f"--locale={locale}", "-U", ROLE, "-A", "trust")
            (self.folder / "new").rename(self.folder / "data")
        deadline = time.monotonic() + STARTUP_SECONDS
        while not self._accepts_connections():
            if self._run("pg_ctl", "status", "-D", "{}/data", check=False):
                self._start()
                return
            if time.monotonic() > deadline:
                raise ClusterError(f"PostgreSQL is running but does not answer; see {self.folder}/log")
            time.sleep(0.1)  # a command that was killed left it starting or stopping

    def _accepts_connections(self) -> bool:
        command = [str(self.programs / "pg_isready"), "--quiet", "--dbname", self.conninfo]
        return subprocess.run(command, cwd="/", check=False).returncode == 0

    def _start(self) -> None:
        sockets = "{}" if self.socket_folder == self.folder else self.socket_folder
        options = f"-c listen_addresses='' -p {PORT} -k '{sockets}' -c log_checkpoints=off"
        self._run(
            "pg_ctl", "start", "-D", "{}/data", "-l", "{}/log", "-t", str(STARTUP_SECONDS), "-o", options
        )

    @cached_property
    def _owner(self) -> pwd.struct_passwd | None:
        """PostgreSQL refuses to run as root, so root lends it an account."""
        if os.geteuid() != 0:
            return None
        for name in ("postgres", "nobody"):
            try:
                return pwd.getpwnam(name)
            except KeyError:
                continue
        raise ClusterError("PostgreSQL cannot run as root, and there is no `postgres` user to run it as.")

    def _make_private(self, folder: Path) -> None:
        """Whoever can reach the socket is trusted, so nobody else may enter its folder."""
        owner = self._owner.pw_uid if self._owner else os.geteuid()
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid not in (owner, os.geteuid()):
            raise ClusterError(f"{folder} belongs to another user. Run as that user, or set TASKER_HOME.")
        folder.chmod(0o700)
        if self._owner:
            os.chown(folder, self._owner.pw_uid, self._owner.pw_gid)

    def _run(self, program: str, *arguments: str, check: bool = True) -> int:
        """Runs as the cluster's owner. `{}` in an argument stands for the cluster's folder."""
        owner = self._owner
        descriptor = os.open(self.folder, os.O_RDONLY)
        # The lent account may not pass through root's own folders, so it is handed this one, open.
        handed_over = owner is not None and Path("/proc/self/fd").exists()
        folder = f"/proc/self/fd/{descriptor}" if handed_over else str(self.folder)
        try:
            done = subprocess.run(
                [str(self.programs / program), *(argument.replace("{}", folder) for argument in arguments)],
                user=owner.pw_uid if owner else None,
                group=owner.pw_gid if owner else None,
                extra_groups=[] if owner else None,
                pass_fds=[descriptor] if handed_over else [],
                cwd="/",
                env={"PATH": os.defpath, "LC_ALL": "C"},
                start_new_session=True,  # Ctrl-C in one command must not reach the shared server
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                check=False,
            )
        finally:
            os.close(descriptor)
        if check and done.returncode:
            raise ClusterError(f"{program} failed: {done.stderr.strip()}\nSee {self.folder}/log.")
        return done.returncode
