"""The manifest and resume protocol."""

import json
import shutil
from pathlib import Path

import pytest

from feedgym_baselines.execution.manifests import Manifest
from feedgym_baselines.experiments.runner import ExperimentManifest
from feedgym_baselines.reports.directory import ReportManifest
from feedgym_baselines.studies.storage import StudyManifest

FIXTURES = Path(__file__).parents[1] / "fixtures"


class SeedManifest(Manifest):
    FILE_NAME = "seeds.json"
    LATEST_VERSION = 2

    seeds: list[int]

    @classmethod
    def migrate(cls, values):
        return {**values, "seeds": [values["seed"]]} if values["format_version"] == 1 else values


def test_lock_yields_none_for_a_new_directory_and_then_the_manifest(tmp_path):
    directory, manifest = tmp_path / "new", SeedManifest(seeds=[1, 2])
    with SeedManifest.lock(directory) as previous:
        assert previous is None
        manifest.write(directory)
    stored = json.loads((directory / "seeds.json").read_text())
    assert stored == {"format_version": 2, "seeds": [1, 2]}
    with SeedManifest.lock(directory) as previous:
        assert previous == manifest
    with pytest.raises(ValueError, match="resume it"), SeedManifest.lock(directory, resume=False):
        pass


def test_an_earlier_version_is_migrated(tmp_path):
    (tmp_path / "seeds.json").write_text('{"format_version": 1, "seed": 7}')
    assert SeedManifest.read(tmp_path).seeds == [7]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is damaged"),
        (b"\xff\x00\xfe", "is damaged"),
        (b'{"format_version": 2, "se', "is damaged"),
        (b"[]", "is damaged"),
        (b'{"seeds": [1]}', "is damaged"),
        (b'{"format_version": 1}', "is damaged"),
        (b'{"format_version": 2, "seeds": "all"}', "is damaged"),
        (b'{"format_version": 3}', "has format_version 3; this release reads up to 2"),
    ],
)
def test_a_damaged_or_later_manifest_is_rejected_and_unmodified(tmp_path, content, message):
    (tmp_path / "seeds.json").write_bytes(content)
    with pytest.raises(ValueError, match=rf"seeds\.json {message}"), SeedManifest.lock(tmp_path):
        pass
    assert (tmp_path / "seeds.json").read_bytes() == content


def test_a_foreign_directory_is_rejected_and_unmodified(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(ValueError, match=r"notes\.txt but no seeds"), SeedManifest.lock(tmp_path):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
    with StudyManifest.lock(tmp_path) as previous:  # which rejects only its own output patterns
        assert previous is None


@pytest.mark.parametrize(
    ("manifest_class", "fixture", "added_fields"),
    [
        (StudyManifest, "study_v1", {"descriptions": {}}),
        (StudyManifest, "study_v2", {}),
        (StudyManifest, "study_v3", {}),
        (ExperimentManifest, "experiment_v2", {}),
    ],
)
def test_a_run_manifest_is_rewritten_in_format_3(tmp_path, manifest_class, fixture, added_fields):
    manifest_class.read(FIXTURES / fixture).write(tmp_path)
    (original,) = json.loads((FIXTURES / fixture / manifest_class.FILE_NAME).read_bytes())
    expected = [original | added_fields | {"format_version": 3}]
    assert json.loads((tmp_path / manifest_class.FILE_NAME).read_bytes()) == expected


def test_the_report_manifest_is_rewritten_identically(tmp_path):
    directory = shutil.copytree(FIXTURES / "report_v1", tmp_path / "report")
    expected = (directory / ".report.json").read_bytes()
    ReportManifest.read(directory).write(directory)
    assert (directory / ".report.json").read_bytes() == expected
