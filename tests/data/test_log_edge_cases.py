"""Logs that could be misread silently: outliers, gaps, counts, parts, offsets and id types."""

import random
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from feedgym import Log, read_log
from feedgym_baselines.calibration.profile import compute_profile, count_author_followers

START = pd.Timestamp("2024-01-01", tz="UTC")
POSTS = "post,author,time\n1,a,2024-03-01T10:00:00Z\n2,b,2024-03-02T10:00:00Z\n"
HEADER = "post,user,time,kind\n"


def make_tables(days):
    """Return a post on each of `days`, and one like for each post."""
    rng = np.random.default_rng(0)
    times = START + pd.to_timedelta(np.array(days) * 24 + rng.uniform(1, 20, len(days)), "h")
    posts = pd.DataFrame(
        {"post": range(len(days)), "author": np.arange(len(days)) % 40, "time": times}
    )
    likes = posts.rename(columns={"author": "user"})
    return posts, likes.assign(kind="like", time=times + pd.Timedelta("2h"))


def repeat_days(start, end, posts_per_day=30):
    return np.repeat(range(start, end), posts_per_day).tolist()


def read_files(directory, timezone="UTC", **texts):
    for name, text in {"posts": POSTS, "reactions": HEADER, **texts}.items():
        (directory / f"{name}.csv").write_text(text)
    return read_log(directory, timezone=timezone)


@pytest.mark.slow
def test_backdated_post_is_excluded_and_reported(tmp_path, caplog):
    Log(*make_tables([0, *repeat_days(56, 86, 2)])).write(tmp_path / "log")
    statistics = read_log(tmp_path / "log").facts()
    assert statistics["posts_per_day"].tolist() == [2]
    assert "2024-02-26 to 2024-03-26; outliers excluded: 1" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_outliers_at_either_end_do_not_change_the_statistics(seed):
    rng = random.Random(seed)
    day_count = rng.randrange(10, 200)
    offsets = [rng.randrange(3, 3000) for _ in range(rng.randrange(1, 12))]
    outliers = [rng.choice([-offset, day_count + offset]) for offset in offsets]
    posts, likes = make_tables([*repeat_days(0, day_count), *outliers])
    clean, log = Log(posts[: -len(outliers)], likes[: -len(outliers)]), Log(posts, likes)
    pd.testing.assert_frame_equal(log.facts(), clean.facts())
    assert (log.count_outliers(), clean.count_outliers()) == (len(outliers), 0)
    assert compute_profile(log).posts_per_day == pytest.approx(30)


@pytest.mark.parametrize(
    ("day_count", "expected"),
    [(61, [61]), (89, [89]), (90, [45, 45]), (116, [58, 58]), (179, [59, 60, 60]), (180, [60] * 3)],
)
def test_windows_cover_every_day(day_count, expected):
    windows = Log(*make_tables(repeat_days(0, day_count, 3))).split_windows()
    assert [window.days for window in windows] == expected
    assert [window.count_reactions("like") for window in windows] == [3 * days for days in expected]


def test_nearly_empty_windows_have_little_weight():
    log = Log(*make_tables([*repeat_days(0, 60), 90, 150, *repeat_days(180, 240)]))
    assert log.facts()["posters"].tolist() == [40, 1, 1, 40]
    summary = log.summarize_facts()
    assert summary["mean"][["posts_per_day", "posters"]].tolist() == pytest.approx([30, 40], 1e-3)
    assert summary["sd"]["posts_per_day"] < 0.1
    assert compute_profile(log).posts_per_day == pytest.approx(30, 1e-3)


def test_windows_of_a_growing_log_have_equal_weight():
    log = Log(*make_tables([*repeat_days(0, 60, 10), *repeat_days(60, 120, 30)]))
    assert log.summarize_facts().loc["posts_per_day"].tolist() == pytest.approx([20, 200**0.5])


def test_count_column_multiplies_rows(tmp_path):
    rows = "1,,2024-03-01T12:00:00Z,like,500\n2,,2024-03-02T12:00:00Z,like,3\n"
    rows += "2,,2024-03-02T12:00:00Z,share,0\n"
    impressions = "post,user,time,slot,Count\n2,,2024-03-03,1,7\n"
    log = read_files(
        tmp_path, reactions="post,user,time,kind,count\n" + rows, impressions=impressions
    )
    assert log.reactions["post"].tolist() == [1] * 500 + [2] * 3
    assert log.impressions["post"].tolist() == [2] * 7
    posts, likes = make_tables([0, 1])
    assert Log(posts, likes.assign(count=[5, 2])).facts()["likes_per_post"].item() == 3.5
    with pytest.raises(ValueError, match="reactions: count must be a non-negative integer"):
        Log(posts, likes.assign(count=[5, -2]))


@pytest.mark.slow
def test_numbered_parts_are_concatenated(tmp_path):
    log = read_files(
        tmp_path,
        reactions=HEADER + "1,b,2024-03-01T12:00:00Z,like\n",
        reactions_10="kind;count;post;user;time\nshare;2;3;a;2024-03-03T12:00:00Z\n",
        reactions_2=HEADER + "2,,2024-03-02T12:00:00Z,like\n",
        posts_2="post,author,time\n3,c,2024-03-03T10:00:00Z\n",
        posts_text="post,text\n1,unrelated table\n",
    )
    assert log.posts["author"].tolist() == ["a", "b", "c"]
    assert log.reactions["post"].tolist() == [1, 2, 3, 3]
    assert log.reactions["kind"].tolist() == ["like", "like", "share", "share"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("reactions_2", "is a copy of reactions.csv"), ("reactions (1)", "has the columns of")],
)
def test_ambiguous_parts_are_rejected(tmp_path, name, message):
    text = HEADER + "1,b,2024-03-01T12:00:00Z,like\n"
    with pytest.raises(ValueError, match=message):
        read_files(tmp_path, reactions=text, **{name: text})


@pytest.mark.slow
def test_error_for_reactions_before_their_posts_suggests_timezone(tmp_path):
    reactions = HEADER + "1,b,2024-03-01 02:05:00,like\n2,a,2024-03-02 02:05:00,like\n"
    with pytest.raises(ValueError, match=r"2 of 2 rows are earlier .* 7\.9 hours.*timezone"):
        read_files(tmp_path, reactions=reactions)
    log = read_files(tmp_path, "America/Los_Angeles", reactions=reactions)
    assert log.facts()["reaction_age"].item() == pytest.approx(5 / 60)


@pytest.mark.slow
def test_explicit_offsets_override_timezone(tmp_path):
    offsets = {"GMT+1": 1, "UTC-3": -3, "utc +2": 2, "GMT+5:30": 5.5, "GMT+0530": 5.5, "+1": 1}
    offsets |= {"-10": -10, "+01:00": 1, "Z": 0, "GMT": 0, "": 9}
    for local_time in ("2024-03-01 15:30:00", "2024-03-01T15:30", "1 Mar 2024 3:30 PM"):
        rows = [f"{post},a,{local_time} {offset}\n" for post, offset in enumerate(offsets)]
        log = read_files(tmp_path, "Asia/Tokyo", posts="post,author,time\n" + "".join(rows))
        local = datetime(2024, 3, 1, 15, 30, tzinfo=UTC)
        assert list(log.posts["time"]) == [local - timedelta(hours=h) for h in offsets.values()]


def test_compact_hours_are_not_epoch_seconds(tmp_path):
    log = read_files(tmp_path, "Asia/Tokyo", posts="post,author,time\n1,a,2024030114\n")
    assert log.posts["time"].item() == datetime(2024, 3, 1, 5, tzinfo=UTC)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [str, float, "category", "Int64", object])
def test_dataframe_ids_match_across_types(dtype):
    posts, likes = make_tables([0, 1, 2])
    follows = pd.DataFrame({"follower": [0, 2], "followed": [1, 1]}).astype(dtype)
    likes = likes.astype({"post": dtype})
    log = Log(posts, likes, follows)
    assert log.facts()["likes_per_post"].item() == 1
    assert count_author_followers(log).tolist() == [0, 2, 0]
    assert "date_only" not in likes and likes["post"].dtype == likes["post"].astype(dtype).dtype


def test_dataframes_are_validated_like_files():
    posts, likes = make_tables([0, 1, 2])
    assert Log(posts[:2], likes).absent == {"reactions": 1}
    assert Log(posts, likes.assign(time=likes["time"].dt.normalize())).reactions["date_only"].all()
    with pytest.raises(ValueError, match=r"posts: row 1: author .* has lost digits"):
        Log(posts.assign(author=[None, 1763571234567890176.0, 5]), likes)


def test_posts_without_time_of_day_have_no_reaction_age():
    posts, likes = make_tables([0, 1, 2])
    log = Log(posts.assign(time=posts["time"].dt.normalize()), likes)
    assert np.isnan(log.facts()["reaction_age"].item())
