"""Logs and tables. Importing this module imports pandas."""

from feedgym.data.csv_writer import write_csv
from feedgym.data.log import check_new_directory
from feedgym.data.summary_statistics import (
    KINDS,
    SUMMARY_STATISTICS,
    Window,
    compute_summary_statistics,
)
from feedgym.data.table import FilePath, open_lines, prefix_errors
from feedgym.data.timestamps import is_midnight, parse_utc_times
from feedgym.data.windows import compute_statistics_by_window, compute_weights, summarize_windows
from feedgym.simulation.dataframes import export_impressions
from feedgym.simulation.log_export import export_log
