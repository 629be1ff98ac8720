"""Study reports of feedgym 0.1, which have no manifest."""

from pathlib import Path

_TABLES = ("summary", "differences", "volume_distribution", "lorenz_curves", "by_degree",
           "differences_by_degree", "degree_gradient", "reinforcement_by_age",
           "takeaways")  # fmt: skip


def find_legacy_report_files(page: Path) -> list[Path]:
    """Return the report's files if `page` was written by feedgym 0.1."""
    if not page.is_file() or b" runs by feedgym 0.1.0: policies " not in page.read_bytes():
        return []
    patterns = [page.name, "runs.csv", "table1.csv", "figures/figure_table1.png"]
    patterns += ["figures/figure_[0-9][0-9].png", *(f"tables/{name}.csv" for name in _TABLES)]
    return [path for pattern in patterns for path in page.parent.glob(pattern)]
