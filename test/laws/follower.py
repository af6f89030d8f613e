"""A derived table d over the table t. Whatever has happened to t, a load of d must leave it equal to its view."""

from collections import Counter

from .table import NO_THRESHOLDS, Table


class Follower:
    def __init__(self, table: Table) -> None:
        self.table, self.is_registered, self.has_view = table, False, False

    def let_go(self) -> None:
        """A view would block DDL on its columns."""
        if self.has_view:
            self.table.run("DROP VIEW d_query")
        self.has_view = False

    def create_view(self) -> None:
        table = self.table
        key, value = table.names["id"], table.names["v"]
        table.run(f"CREATE VIEW d_query AS SELECT coalesce({value}::numeric, -1) AS v, count(*) AS n,"
                  f" string_agg({key}::text, ' ' ORDER BY {key}::text) AS ids"
                  f" FROM {'t_current' if table.options.is_psa else 't'} GROUP BY 1")
        self.has_view = True
        if not self.is_registered:
            table.call("register_derived", "'d'", "'d_query'", "'{v}'", "on_full => 'fail'", NO_THRESHOLDS)
        self.is_registered = True

    def catch_up(self) -> None:
        if not self.has_view:
            self.create_view()
        result = self.table.call("load", "'d'")
        if result.status == "aborted" and "is empty" in result.message:
            result = self.table.call("approve", result.load_id)
        assert result.status == "succeeded", f"the derived load {result.status}: {result.message}"
        assert "SQLSTATE" not in (result.message or "") and "purged" not in (result.message or ""), result.message
        stored, wanted = (Counter(self.table.db.rows(f"SELECT v, n, ids FROM {name}")) for name in ("d", "d_query"))
        assert stored == wanted, f"the derived table differs from its view\n seen: {stored}\nright: {wanted}"
