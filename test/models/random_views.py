"""Random views, nested, of the shapes that a derived table follows by affected keys."""

from dataclasses import dataclass, field, replace


@dataclass
class Relation:
    """All its columns are numbers."""

    sql: str
    # Columns that come from a table's row, and those that an aggregate, a window or a verdict computes.
    plain: list
    computed: list = field(default_factory=list)
    # Unique, but for NULLs.
    key: list = field(default_factory=list)

    @property
    def columns(self):
        return list(dict.fromkeys(self.plain + self.computed + self.key))


class Views:
    """`tables` are the Relations to read. With `anything`, it also draws what needs a full load."""

    def __init__(self, rng, tables, create_view, anything):
        self.rng, self.tables, self.create_view, self.anything = rng, tables, create_view, anything
        self.names = 0

    def name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def chance(self, probability):
        return self.rng.random() < probability

    def some(self, items, most=2):
        return self.rng.sample(items, self.rng.randint(1, min(most, len(items))))

    def tie(self, relation):
        return self.rng.choice(relation.columns if self.anything else relation.plain)

    def view(self, depth):
        """Its query and its key."""
        rows = self.relation(depth)
        if self.chance(0.25) or not set(rows.key) & set(rows.plain) or len(rows.key) > 6:
            rows = self.grouped(rows)
        # Mostly without NULLs in the key, as a rejected row shows little.
        as_is = self.chance(0.25)
        columns = [c if as_is or c not in rows.key else f"coalesce({c}, -1) AS {c}" for c in rows.columns]
        return f"SELECT {', '.join(columns)} FROM {rows.sql} v", rows.key

    def relation(self, depth):
        if depth <= 0:
            return self.renamed(self.rng.choice(self.tables))
        shapes = [self.joined] * 4 + [self.grouped, self.sublinked] * 2 + [
            self.filtered, self.windowed, self.distinct, self.combined, self.lateral, self.with_query, self.nested_view,
            self.unnested]
        if self.anything:
            shapes += [self.limited, self.whole]
        shape = self.rng.choice(shapes)
        inner = self.relation(depth - 1)
        if shape in (self.joined, self.sublinked, self.combined, self.lateral):
            return shape(inner, self.relation(self.rng.randrange(depth)))
        return shape(inner)

    def renamed(self, relation, source=None):
        names = {column: self.name("c") for column in relation.columns}
        select = ", ".join(f"{old} AS {new}" for old, new in names.items())
        return Relation(f"(SELECT {select} FROM {source or relation.sql} r)",
                        *([names[c] for c in part] for part in (relation.plain, relation.computed, relation.key)))

    def select(self, rows, rest="", plain=None, computed=None):
        """Some of the columns, and new ones by name and expression."""
        plain, computed = plain or {}, computed or {}
        kept = [c for c in rows.columns if c in rows.key or c == rows.plain[0] or self.chance(0.7)]
        columns = kept + [f"{value} AS {name}" for name, value in {**plain, **computed}.items()]
        return Relation(f"(SELECT {', '.join(columns)} FROM {rows.sql} {rest})",
                        [c for c in rows.plain if c in kept] + list(plain),
                        [c for c in rows.computed if c in kept] + list(computed), rows.key)

    def condition(self, columns):
        x, y = self.rng.choice(columns), self.rng.choice(columns)
        return self.rng.choice([f"{x} <> 1", f"{x} <= {y}", f"{x} IS NOT NULL", f"({x} IS NULL OR {y} > 1)",
                                f"coalesce({x}, 2) IN (0, 2, 3, 5)", f"{x} IS DISTINCT FROM 2"])

    def expression(self, columns):
        x, y = self.rng.choice(columns), self.rng.choice(columns)
        return self.rng.choice([f"{x} % 3", f"coalesce({x}, {y})", f"coalesce({x}, 0)", f"({x} + {y}) % 5",
                                f"CASE WHEN {x} > 2 THEN {y} ELSE {x} END", f"{x}::bigint", f"{x}::numeric"])

    def match(self, left, right):
        x, y = self.tie(left), self.tie(right)
        test = self.rng.choice([f"{x} = {y}"] * 5 + [f"{y} = {x} + 1", f"{x} IS NOT DISTINCT FROM {y}",
                                                     f"{x} BETWEEN {y} AND {y} + 1"])
        return test + (f" AND {self.condition(left.columns + right.columns)}" if self.chance(0.3) else "")

    def filtered(self, rows):
        where = f"x WHERE {self.condition(rows.columns)}"
        return self.select(rows, where, {self.name("c"): self.expression(rows.plain)})

    def joined(self, left, right):
        kind = self.rng.choice(["", "", "LEFT", "LEFT", "RIGHT", "FULL"])
        x, y = self.tie(left), self.tie(right)
        on = f"{x} = {y}" if kind == "FULL" else self.match(left, right)
        if self.chance(0.1):
            inner = self.relation(0)
            on += f" AND {self.verdict(left if kind != 'RIGHT' else right, inner)}"
        both = Relation(f"{left.sql} l {kind} JOIN {right.sql} r ON {on}", left.plain + right.plain,
                        left.computed + right.computed, left.key + right.key)
        merged = {self.name("c"): f"coalesce({x}, {y})"} if x in left.plain and y in right.plain else {}
        return self.select(both, f"WHERE {self.condition(both.columns)}" if self.chance(0.25) else "", merged)

    def aggregate(self, columns):
        x, y = self.rng.choice(columns), self.rng.choice(columns)
        return self.rng.choice(["count(*)", f"sum({x})", f"count(DISTINCT {x})", f"max({x}) FILTER (WHERE {y} > 1)",
                                f"(array_agg({x} ORDER BY {y}, {x}))[1]",
                                f"percentile_disc(0.5) WITHIN GROUP (ORDER BY {x})"])

    def grouped(self, rows):
        values = self.some(rows.columns if self.anything else rows.plain)
        groups = {self.name("c"): self.expression([v]) if self.chance(0.3) else v for v in values}
        results = {self.name("c"): self.aggregate(rows.columns) for _ in range(2)}
        terms = [f"{i + 1} * coalesce({c}, 7)" for i, c in enumerate(rows.columns)]
        results[self.name("c")] = f"sum({' + '.join(terms)})"
        having = f" HAVING {self.aggregate(rows.columns)} > 1" if self.chance(0.2) else ""
        columns = ", ".join(f"{value} AS {name}" for name, value in {**groups, **results}.items())
        return Relation(f"(SELECT {columns} FROM {rows.sql} x GROUP BY {', '.join(groups.values())}{having})",
                        list(groups), list(results), list(groups))

    def windowed(self, rows):
        def window():
            x = self.rng.choice(rows.columns)
            call = self.rng.choice(["rank()", f"sum({x})", "count(*)", f"max({x})"])
            return f"{call} OVER (PARTITION BY {self.tie(rows)} ORDER BY {self.rng.choice(rows.columns)})"
        return self.select(rows, "x", computed={self.name("c"): window() for _ in range(self.rng.randint(1, 2))})

    def distinct(self, rows):
        on = self.some(rows.plain)
        if self.chance(0.4):
            return Relation(f"(SELECT DISTINCT {', '.join(on)} FROM {rows.sql} x)", on, [], on)
        order = ", ".join(on + [f"{c} DESC" for c in self.rng.sample(rows.columns, len(rows.columns))])
        return Relation(f"(SELECT DISTINCT ON ({', '.join(on)}) * FROM {rows.sql} x ORDER BY {order})", rows.plain,
                        rows.computed, rows.key if self.chance(0.5) else on)

    def verdict(self, outer, inner):
        x, y = self.tie(outer), self.tie(inner)
        negation = self.rng.choice(["", "NOT"])
        return self.rng.choice([
            f"{negation} EXISTS (SELECT FROM {inner.sql} i WHERE {self.match(outer, inner)})",
            f"{x} {negation} IN (SELECT {y} FROM {inner.sql} i WHERE {self.condition(inner.columns)})",
            f"({x}, {self.tie(outer)}) {negation} IN (SELECT {y}, {self.tie(inner)} FROM {inner.sql} i)",
            f"{x} <> ALL (SELECT {y} FROM {inner.sql} i WHERE {y} > 2)",
            f"{x} >= (SELECT {self.aggregate(inner.columns)} FROM {inner.sql} i WHERE {self.match(outer, inner)})"])

    def sublinked(self, outer, inner):
        if self.chance(0.5):
            other = f" OR {self.rng.choice(outer.columns)} = 3" if self.chance(0.3) else ""
            return self.select(outer, f"o WHERE {self.verdict(outer, inner)}{other}")
        source = f"FROM {inner.sql} i WHERE {self.match(outer, inner)}"
        if self.chance(0.3):
            y = self.rng.choice(inner.plain)
            return self.select(outer, "o", {self.name("c"): f"(SELECT {y} {source} ORDER BY 1 LIMIT 1)"})
        value = f"({self.verdict(outer, inner)})::int" if self.chance(0.4) else (
            f"(SELECT {self.aggregate(inner.columns)} {source})")
        return self.select(outer, "o", computed={self.name("c"): value})

    def lateral(self, outer, inner):
        source = f"FROM {inner.sql} i WHERE {self.match(outer, inner)}"
        if self.chance(0.4):
            name = self.name("c")
            inner = Relation(f"(SELECT {self.aggregate(inner.columns)} AS {name} {source})", [], [name])
        else:
            limit = f" ORDER BY {', '.join(inner.columns)} LIMIT 2" if self.chance(0.5) else ""
            inner = Relation(f"(SELECT i.* {source}{limit})", inner.plain, inner.computed, inner.key)
        kind = self.rng.choice(["", "LEFT"])
        return self.select(Relation(f"{outer.sql} o {kind} JOIN LATERAL {inner.sql} i ON true",
                                    outer.plain + inner.plain, outer.computed + inner.computed, outer.key + inner.key))

    def unnested(self, rows):
        x, name = self.rng.choice(rows.plain), self.name("c")
        series = f"generate_series({x}::int % 3, 2)"
        sql = self.rng.choice([f"(SELECT *, {series} AS {name} FROM {rows.sql} x)",
                               f"(SELECT * FROM {rows.sql} x LEFT JOIN LATERAL {series} {name} ON true)",
                               f"(SELECT * FROM {rows.sql} x, LATERAL (VALUES ({x}), ({x} + 1)) s ({name}))"])
        return Relation(sql, rows.plain + [name], rows.computed, rows.key + [name])

    def combined(self, left, right):
        operator = self.rng.choice(["UNION ALL", "UNION ALL", "UNION", "INTERSECT", "EXCEPT", "EXCEPT ALL"])
        names = [self.name("c") for _ in range(self.rng.randint(1, 2))]
        tag = [self.name("c")] if operator == "UNION ALL" else []

        def side(rows, number):
            values = [self.tie(rows) for _ in names] + [number] * len(tag)
            return f"SELECT {', '.join(f'{v} AS {n}' for v, n in zip(values, names + tag))} FROM {rows.sql} x"
        rows = Relation(f"({side(left, 1)} {operator} {side(right, 2)})", names, tag, names + tag)
        return self.grouped(rows) if "ALL" in operator and self.chance(0.7) else rows

    def with_query(self, rows):
        name = self.name("w")
        body = self.renamed(rows, name)
        if self.chance(0.6):
            body = self.rng.choice([self.joined, self.sublinked])(body, self.renamed(rows, name))
        kind = self.rng.choice(["", "MATERIALIZED"])
        return replace(body, sql=f"(WITH {name} AS {kind} {rows.sql} SELECT * FROM {body.sql} x)")

    def nested_view(self, rows):
        return Relation(f"(TABLE {self.create_view(rows.sql)})", rows.plain, rows.computed, rows.key)

    def limited(self, rows):
        return self.select(rows, f"x ORDER BY {', '.join(f'x.{c}' for c in rows.columns)} LIMIT 6")

    def whole(self, rows):
        x = self.rng.choice(rows.columns)
        if self.chance(0.5):
            return self.select(rows, "x", computed={self.name("c"): f"sum({x}) OVER ()"})
        y, name = self.rng.choice(rows.columns), self.name("c")
        return Relation(f"(SELECT {y}, sum({x}) AS {name} FROM {rows.sql} x GROUP BY ROLLUP ({y}))", [y], [name], [y])
