"""A derived table is right when it, or what it reads, is on the workers."""

import pytest


@pytest.mark.parametrize("is_distributed", [False, True], ids=["local", "distributed"])
def test_derived_table_is_loaded_in_full(citus, is_distributed):
    citus.run("""
        CREATE TABLE sales (id int PRIMARY KEY, at timestamptz, amount int);
        SELECT create_distributed_table('sales', 'id');
        CREATE VIEW days_query AS SELECT at::date AS day, sum(amount) AS total FROM sales GROUP BY 1;
        CREATE TABLE days (day date PRIMARY KEY, total bigint)""")
    if is_distributed:
        citus.run("SELECT create_distributed_table('days', 'day')")
    citus.register("sales")
    citus.call("register_derived", "days", "days_query", time_zone="Asia/Tokyo")
    assert citus.value("SELECT strategy FROM loadguard.explain('days')") == "full"
    for amount in (1, 2):
        citus.run("INSERT INTO sales_staging VALUES (1, '2025-01-01 20:00+00', %s), (2, '2025-01-02 01:00+00', 10)",
                  [amount])
        citus.load("sales")
        assert "on other servers" in citus.load("days").message
        assert citus.rows("SELECT day::text, total FROM days") == [("2025-01-02", 10 + amount)]
