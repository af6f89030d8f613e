"""The Persistent Staging Area workloads."""

from .model import Side, Workload, script, speed_at_least

RECORDS = """SELECT model, code, inscription_timestamp, inscription_record_id, change_data_indicator::text,
                    name, size, checksum FROM entity_psa"""


def workloads(rows: int) -> list[Workload]:
    table = script("psa", keys=rows // 2)

    def workload(name: str, title: str, baseline: str, one_key_in: int, goal: float | None) -> Workload:
        landing = f"INSERT INTO landing SELECT * FROM landing_full WHERE inscription_record_id % {one_key_in} = 0"
        load = "SELECT * FROM loadguard.load('entity_psa')"
        return Workload(name, title, Side(f"{baseline} SQL", (table,), landing, (script(f"psa-{baseline}"),)),
                        Side("load", (table, script("psa-register")), landing, (load,)),
                        speed_at_least(goal) if goal else None, RECORDS, needs=("register_psa",))

    return [
        workload("psa-full", "PSA, full landing", "probing", 1, 5),
        workload("psa-delta", "PSA, 5% delta", "probing", 20, 1.2),
        workload("psa-windowed", "PSA, full landing", "windowed", 1, None),
    ]
