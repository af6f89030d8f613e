"""A target that files are loaded into as values."""

from models.trials import NO_THRESHOLDS


class FileTarget:
    """The table t."""

    def __init__(self, db, columns="id int PRIMARY KEY, name text, note text", **options):
        self.db = db
        db.run(f"CREATE TABLE t ({columns})")
        self.width = len(db.connection.execute("TABLE t").description)
        db.register("t", **NO_THRESHOLDS, **options)
        db.notices.clear()

    def load(self, content, **arguments):
        content = content.encode() if isinstance(content, str) else content
        (result,) = self.db.call("load_file", "t", content=content, **arguments)
        return result

    def rows(self):
        return [row[:self.width] for row in self.db.rows("SELECT * FROM t ORDER BY 1")]

    def read(self, content, **arguments):
        """The rows, and the line and text of each reject. Leaves the table as it was."""
        with self.db.connection.transaction(force_rollback=True):
            result = self.load(content, **arguments)
            assert result.status == "succeeded", result.message
            return self.rows(), self.db.rows(
                "SELECT (source_row->>'line')::int, source_row->>'text' FROM t_reject ORDER BY 1")

    def failure(self, content, **arguments):
        result = self.load(content, **arguments)
        assert (result.status, self.rows()) == ("failed", [])
        return result.message
