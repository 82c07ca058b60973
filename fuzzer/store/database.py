"""Opening a database, bringing it up to date, and transactions on it."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Engine, StaticPool, create_engine, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError, IntegrityError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlalchemy.orm import Session

import migrations
from compiler.errors import UserError
from fuzzer.store.models import MAX_ID, Base

Row = TypeVar("Row", bound=Base)
_MIGRATIONS = Path(migrations.__file__).parent
_LOCK = int.from_bytes(b"hlofuzz")
_BUSY_SECONDS = 30
_TELLTALE_TABLES = {"alembic_version", "findings", "reports", "hits"}  # every revision has them
_EXAMPLES = "write sqlite:///FILE or postgresql://USER@HOST/NAME"
# Without these, a server that vanishes from the network holds a query for a quarter of an hour.
_POSTGRES = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 30_000}


class UnavailableError(UserError):
    """The database is down, full or locked. The same call may work later."""


class NotFoundError(UserError):
    pass


class ConflictError(UserError):
    """The change makes no sense in the present state."""


def existing(session: Session, table: type[Row], number: int, *options: Any) -> Row:
    row = session.get(table, number, options=options) if 0 < number <= MAX_ID else None
    if row is None:
        raise NotFoundError(f"there is no {table.__tablename__.removesuffix('s')} {number}")
    return row


def _known_revisions() -> list[str]:
    """Told from the migrations' file names, since importing Alembic takes longer than most commands."""
    return sorted(path.name[:4] for path in _MIGRATIONS.glob("versions/[0-9]*.py"))


def _engine(address: str) -> Engine:
    try:
        url = make_url(address)
        if url.drivername in ("postgres", "postgresql"):
            url = url.set(drivername="postgresql+psycopg")
        if url.get_backend_name() == "postgresql":
            defaults = {name: value for name, value in _POSTGRES.items() if name not in url.query}
            return create_engine(url, pool_pre_ping=True, connect_args=defaults)
        if url.get_backend_name() != "sqlite":
            raise UserError(f"{url.get_backend_name()} databases are not supported; {_EXAMPLES}")
        options = {"timeout": _BUSY_SECONDS, "check_same_thread": False}
        if url.database in (None, "", ":memory:") or url.query.get("mode") == "memory":
            return create_engine("sqlite://", poolclass=StaticPool, connect_args=options)
        return create_engine(url, connect_args=options)
    except (ArgumentError, ValueError):  # not quoted, since it may hold a password
        raise UserError(f"the database URL is malformed; {_EXAMPLES}") from None
    except ImportError as error:
        raise UserError(
            f"the database driver is missing ({error}); for PostgreSQL, `pip install 'hlofuzz[postgres]'`"
        ) from None


class Database:
    def __init__(self, url: str, create: bool = True) -> None:
        """Without `create`, a database that is missing or empty is an error: most likely a mistyped name."""
        self.engine = _engine(url)
        self._is_sqlite = self.engine.dialect.name == "sqlite"
        self._where = self.engine.url.set(query={}).render_as_string(hide_password=True)
        file = Path((self.engine.url.database or "").removeprefix("file:"))
        is_missing = self._is_sqlite and not file.exists()  # connecting would create it
        revision = None if is_missing else self._revision()
        if revision is None and not create:
            raise UserError(f"there is no hlofuzz database at {self._where}; `fuzz run` creates one")
        if revision != _known_revisions()[-1]:
            self._migrate()

    @property
    def in_memory(self) -> bool:
        return isinstance(self.engine.pool, StaticPool)

    @property
    def address(self) -> str:
        """For another command's --db, from any folder. Secrets are left out."""
        url = self.engine.url
        if self._is_sqlite:
            is_path = url.database and not url.database.startswith("file:")
            return f"sqlite:///{Path(url.database or '').absolute()}" if is_path else str(url)
        secrets = [name for name in url.query if "password" in name]
        url = url.difference_update_query(secrets).set(drivername="postgresql")
        return url.render_as_string(hide_password=True)

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Session]:
        try:
            with Session(self.engine, expire_on_commit=False) as session:
                yield session
        except (IntegrityError, DataError):  # ours to fix, and no use waiting for
            raise
        except (DBAPIError, PoolTimeoutError) as error:
            reason = str(getattr(error, "orig", error)).partition("\n")[0]
            raise UnavailableError(f"cannot use the database {self._where}: {reason}") from None

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """One writer at a time across all processes, so that two cannot each create the same finding."""
        with self.reading() as session:
            if self._is_sqlite:
                session.execute(text("BEGIN IMMEDIATE"))
            else:
                # A writer that is frozen must not hold up the others for ever.
                timeout = "set_config('idle_in_transaction_session_timeout', '60s', true)"
                session.execute(text(f"SELECT {timeout}, pg_advisory_xact_lock({_LOCK})"))
            yield session
            session.commit()

    def ping(self) -> None:
        self._revision()

    def _revision(self) -> str | None:
        """None for an empty database. Raises UserError for one that this release must not change."""
        with self.reading() as session:
            if not (tables := set(inspect(session.connection()).get_table_names())):
                return None
            if not tables >= _TELLTALE_TABLES:
                raise UserError(f"{self._where} holds another program's tables, and was left untouched")
            revision: str = session.scalar(text("SELECT version_num FROM alembic_version"))
        if revision not in _known_revisions():
            raise UserError(
                f"the database has schema {revision}, from a newer release of hlofuzz; "
                f"this release knows up to {_known_revisions()[-1]}, and has left it untouched"
            )
        return revision

    def _migrate(self) -> None:
        from alembic import command
        from alembic.config import Config

        config = Config()
        config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        with self.writing() as session:
            config.attributes["connection"] = session.connection()
            command.upgrade(config, "head")
        if self._is_sqlite:
            self._let_readers_pass()

    def _let_readers_pass(self) -> None:
        """Changing the journal mode does not wait for other processes, as other statements do."""
        with closing(self.engine.raw_connection()) as connection:
            for _ in range(_BUSY_SECONDS * 10):
                try:
                    connection.cursor().execute("PRAGMA journal_mode=WAL")
                    return
                except sqlite3.OperationalError:
                    time.sleep(0.1)
