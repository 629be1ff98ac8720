"""The result of a calibration, and its stored format."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel, ValidationError

from feedgym import Settings
from feedgym.api.data import FilePath, Window, open_lines, prefix_errors
from feedgym.api.utils import check_format_version
from feedgym_baselines.calibration.goodness_of_fit import summarize_fit
from feedgym_baselines.calibration.report import build_fit_report

SETTINGS_FILE, ALTERNATIVES_FILE, FORMAT_VERSION = "settings.json", "alternatives.json", 1
TWIN_FILES = (SETTINGS_FILE, ALTERNATIVES_FILE, "report.html", "fit.csv")
SettingsByModel = dict[str, dict[str, Any]]


class _AlternativesFile(BaseModel):
    format_version: Any = None  # validated by `check_format_version`
    alternatives: SettingsByModel


@dataclass(frozen=True, eq=False, repr=False)
class Twin:
    """A simulation calibrated to a log: a digital twin.

    Attributes:
        settings: The best-fitting model, for `settings=`.
        alternatives: That model and those with a similar fit, by name, for a study's `variants=`.
            A conclusion is robust if it holds in all of them.
        fit: A row per summary statistic: the log's value, the twin's on held-out seeds, and `met`.
        policy: The label of the logging policy.
        log_summary: A one-line description of the log.
        summary_statistics: The mean statistics, with a column per fitted model, kept or not.
        windows: The windows of the log and of the twin's runs, for the report's distributions.
    """

    settings: Settings
    alternatives: SettingsByModel
    fit: pd.DataFrame
    policy: str
    log_summary: str
    summary_statistics: pd.DataFrame
    windows: dict[str, list[Window]]

    def __repr__(self) -> str:
        return f"<Twin under {self.policy}. {summarize_fit(self.fit)}>"

    def write(self, out: FilePath) -> Path:
        """Write `settings.json`, `alternatives.json` and the report.

        Args:
            out: The output directory.

        Returns:
            The path of `report.html`.
        """
        report = build_fit_report(self)
        stored = _AlternativesFile(format_version=FORMAT_VERSION, alternatives=self.alternatives)
        report.attach(SETTINGS_FILE, self.settings.to_json())
        report.attach(ALTERNATIVES_FILE, json.dumps(stored.model_dump(), indent=2))
        return report.write(out)


def read_alternatives(twin: FilePath) -> SettingsByModel:
    """Read the alternative models that `Twin.write` stored.

    Args:
        twin: A twin's directory, or its `alternatives.json`.

    Returns:
        Each model's settings by name, as in `Twin.alternatives`.
    """
    path = Path(twin) / ALTERNATIVES_FILE if Path(twin).expanduser().is_dir() else twin
    with prefix_errors(path), open_lines(path) as lines:
        try:
            stored = _AlternativesFile.model_validate(json.loads("".join(lines)))
        except ValidationError as error:
            message = f"has no alternatives. Expected a twin's directory or {ALTERNATIVES_FILE}"
            raise ValueError(message) from error
    check_format_version(path, stored.format_version, FORMAT_VERSION)
    return stored.alternatives
