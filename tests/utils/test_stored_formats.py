"""The version check that all stored formats share."""

import re
from pathlib import Path

import pytest

from feedgym.utils.stored_formats import check_format_version


@pytest.mark.parametrize("version", [1, 2, 3])
def test_versions_from_1_to_the_latest_are_accepted(version):
    check_format_version("manifest.json", version, latest_version=3)


@pytest.mark.parametrize("version", [0, -1, 4, 1.5, "1", None, [1], {}])
def test_other_versions_are_rejected_with_the_source_and_both_versions(version):
    message = f"manifest.json has format_version {version!r}; this release reads up to 3"
    with pytest.raises(ValueError, match=f"^{re.escape(message)}$"):
        check_format_version(Path("manifest.json"), version, latest_version=3)
