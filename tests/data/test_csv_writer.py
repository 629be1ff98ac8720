"""The CSV writer: formula escaping and round trips."""

import csv

import numpy as np
import pandas as pd
import pytest

from feedgym import Log, read_log
from feedgym.data import csv_writer

FORMULA_IDS = ["=1+1", "'=1+1", "''@a", " @a", "-b", "+c", "a;=d"]
OTHER_IDS = ["'quoted", "Lee, Bo", 'a "b" c', "007", "推"]


@pytest.fixture(autouse=True)
def use_small_blocks(monkeypatch):
    monkeypatch.setattr(csv_writer, "_BLOCK_ROWS", 2)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [str, object, "category"])
def test_log_round_trips_and_contains_no_formula(tmp_path, dtype):
    ids = pd.Series(FORMULA_IDS + OTHER_IDS, dtype=dtype)
    times = pd.date_range("2024-03-01 10:00:00.25", periods=len(ids), freq="30750ms", tz="UTC")
    posts = pd.DataFrame({"post": ids, "author": ids.where(ids.index > 1), "time": times})
    likes = posts.rename(columns={"author": "user"}).assign(kind="like")
    dislikes = likes.assign(kind="dislike", time=times.normalize())
    log = Log(posts, pd.concat([likes, dislikes], ignore_index=True))
    log.write(tmp_path / "log")
    copy = read_log(tmp_path / "log")
    for actual, expected in [(copy.posts, log.posts), (copy.reactions, log.reactions)]:
        assert actual.astype(str).to_csv() == expected.astype(str).to_csv()
    with (tmp_path / "log" / "posts.csv").open(newline="", encoding="utf-8") as file:
        cells = [row["post"] for row in csv.DictReader(file)]
    assert cells == [f"'{id_}" for id_ in FORMULA_IDS[:-1]] + FORMULA_IDS[-1:] + OTHER_IDS


@pytest.mark.parametrize("name", ["table.csv", "table.csv.gz"])
def test_numbers_round_trip_across_blocks(tmp_path, name):
    table = pd.DataFrame(
        {"i": [2**60, -1, 0, 3], "f": [-1.0, 2.0, -0.125, np.nan], "b": [True, False] * 2}
    )
    csv_writer.write_csv(table, tmp_path / name)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / name), table, check_exact=True)


def test_only_strings_are_escaped_in_a_mixed_column(tmp_path):
    table = pd.DataFrame({"=cell": [-1, "-1", True, 1, None, [1]], 0: range(6)})
    csv_writer.write_csv(table, tmp_path / "table.csv")
    lines = (tmp_path / "table.csv").read_text().splitlines()
    assert lines == ["'=cell,0", "-1,0", "'-1,1", "True,2", "1,3", ",4", "[1],5"]
