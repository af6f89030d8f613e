"""An autocommit connection with terse helpers."""

from __future__ import annotations

import time
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Mapping, Sequence

import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo
from psycopg.rows import namedtuple_row

Params = Sequence[Any] | Mapping[str, Any] | None


class Database:
    """One session. Parameters are bound on the client, so they work in DDL and in scripts too."""

    def __init__(self, conninfo: str) -> None:
        self.conninfo = conninfo
        self.connection = psycopg.connect(conninfo, autocommit=True, cursor_factory=psycopg.ClientCursor)
        self.name = self.connection.info.dbname
        self.pid = self.connection.info.backend_pid
        self.major_version = self.connection.info.server_version // 10000
        self.notices: list[str] = []
        self.connection.add_notice_handler(self._collect_notice)
        self._other_sessions = ExitStack()

    def __enter__(self) -> Database:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes this session and those opened from it."""
        self._other_sessions.close()
        self.connection.close()

    def connect(self, **parameters: str) -> Database:
        """Opens another session; libpq parameters such as user or dbname override this one's."""
        return self._other_sessions.enter_context(Database(make_conninfo(self.conninfo, **parameters)))

    def as_role(self, role: str) -> Database:
        """Opens a session as an ordinary role, which is created if it is new."""
        if not self.value("SELECT count(*) FROM pg_roles WHERE rolname = %s", [role]):
            self.run(sql.SQL("CREATE ROLE {} LOGIN").format(sql.Identifier(role)))
        return self.connect(user=role)

    def transaction(self) -> AbstractContextManager[psycopg.Transaction]:
        return self.connection.transaction()

    def run(self, query: str | sql.Composable, params: Params = None) -> None:
        self.connection.execute(query, params)

    def rows(self, query: str | sql.Composable, params: Params = None) -> list[Any]:
        """Named tuples, which compare equal to plain ones."""
        return self.connection.cursor(row_factory=namedtuple_row).execute(query, params).fetchall()

    def row(self, query: str | sql.Composable, params: Params = None) -> Any:
        (only_row,) = self.rows(query, params)
        return only_row

    def column(self, query: str | sql.Composable, params: Params = None) -> list[Any]:
        return [row[0] for row in self.connection.execute(query, params)]

    def value(self, query: str | sql.Composable, params: Params = None) -> Any:
        (only_value,) = self.column(query, params)
        return only_value

    def copy(self, statement: str, data: str | bytes) -> None:
        """Runs a COPY ... FROM STDIN."""
        with self.connection.cursor().copy(statement) as copy:
            copy.write(data)

    def wait_for(self, query: str, params: Params = None, timeout: float = 30) -> Any:
        """Polls until the query's first value is true, and returns it."""
        deadline = time.monotonic() + timeout
        while not ((values := self.column(query, params)) and values[0]):
            if time.monotonic() > deadline:
                raise TimeoutError(f"still not true after {timeout} s: {query}")
            time.sleep(0.02)
        return values[0]

    def call(self, function: str, /, *arguments: Any, **options: Any) -> list[Any]:
        """The rows of loadguard.function(arguments, option => value, ...)."""
        positional = [sql.Literal(argument) for argument in arguments]
        named = [sql.SQL("{} => {}").format(sql.Identifier(name), value) for name, value in options.items()]
        return self.rows(sql.SQL("SELECT * FROM {}({})").format(
            sql.Identifier("loadguard", function), sql.SQL(", ").join(positional + named)))

    def register(self, target: str, **options: Any) -> None:
        self.call("register", target, **options)

    def load(self, target: str, **options: Any) -> Any:
        (result,) = self.call("load", target, **options)
        return result

    def _collect_notice(self, notice: psycopg.errors.Diagnostic) -> None:
        parts = {notice.severity_nonlocalized: notice.message_primary,
                 "DETAIL": notice.message_detail, "HINT": notice.message_hint}
        self.notices.append("\n".join(f"{label}: {text}" for label, text in parts.items() if text))
