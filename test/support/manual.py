"""The SQL that the manual prints."""

import re
import subprocess
from pathlib import Path

from .database import Database

CHECKOUT = Path(__file__).resolve().parent.parent.parent
# The guide's last recipe, which needs a server of its own.
SLOT_HEADING = "\n## A replication slot\n"


def run_sql_in(text: str, db: Database) -> None:
    script = "".join(re.findall(r"^```sql\n(.*?)^```", text, re.S | re.M))
    subprocess.run(["psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", db.conninfo], cwd=CHECKOUT,
                   input=script, text=True, check=True)


def run_sql_of(page: str, db: Database) -> None:
    run_sql_in((CHECKOUT / page).read_text().partition(SLOT_HEADING)[0], db)


def run_slot_recipe(db: Database) -> None:
    run_sql_in((CHECKOUT / "docs/guide.md").read_text().split(SLOT_HEADING)[1], db)
