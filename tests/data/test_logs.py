"""Reading, writing and auditing logs, with a plain-Python reference for the statistics."""

import gzip
import math
import random
import statistics as stats
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pandas as pd
import pytest
from typer.testing import CliRunner

from feedgym.data.log_files import read_log
from feedgym_baselines.cli.app import build_app
from tests.support.oracle import compute_gini

POSTS = "post,author,time\n1,7,2024-03-01T14:30:00Z\n2,,2024-03-13T00:05:00Z\n"
REACTIONS = "post,user,time,kind\n1,8,2024-03-01T16:30:00Z,comment\n2,,2024-03-14,like\n"


@pytest.fixture
def read_tables(tmp_path):
    def read_tables(posts=POSTS, reactions=REACTIONS, options=None, **other_tables):
        for name, text in {"posts": posts, "reactions": reactions, **other_tables}.items():
            (tmp_path / f"{name}.csv").write_text(text)
        return read_log(tmp_path, **options or {})

    return read_tables


def to_rows(table):
    return [tuple(None if pd.isna(cell) else cell for cell in row) for row in table.to_numpy()]


def make_utc_time(*parts):
    return datetime(*parts, tzinfo=UTC)


def compute_reference_statistics(posts, reactions, start):
    end = start + timedelta(65)
    posts = {post: (author, time) for post, author, time in posts if start <= time < end}
    reactions = [row for row in reactions if row[0] in posts and row[2] < end]
    liked = Counter(post for post, _, _, kind in reactions if kind == "like")
    likes, by_author, weeks = (
        sorted(liked[post] for post in posts),
        defaultdict(list),
        defaultdict(set),
    )
    for post, (author, time) in posts.items():
        if author:
            by_author[author].append(post)
            weeks[(time - start).days // 7].add(author)
    times = [
        sorted(posts[post][1] for post in author_posts)
        for author_posts in by_author.values()
        if len(author_posts) >= 10
    ]
    gaps = [[(b - a).total_seconds() for a, b in pairwise(author_posts)] for author_posts in times]
    groups = [
        [math.log1p(liked[post]) for post in author_posts] for author_posts in by_author.values()
    ]
    n, k = sum(map(len, groups)), len(groups)
    grand_mean = sum(map(sum, groups)) / n
    between = sum(len(g) * (stats.mean(g) - grand_mean) ** 2 for g in groups) / (k - 1)
    within = sum((x - stats.mean(g)) ** 2 for g in groups for x in g) / (n - k)
    n0 = (n - sum(len(g) ** 2 for g in groups) / n) / (k - 1)
    ages = [time - posts[post][1] for post, _, time, kind in reactions if kind != "dislike"]
    return {
        "posts_per_day": len(posts) / 65,
        "posters": k,
        "likes_per_post": stats.mean(likes),
        "comments_per_like": sum(row[3] == "comment" for row in reactions) / sum(likes),
        "posting_gini": compute_gini([len(author_posts) for author_posts in by_author.values()]),
        "post_likes_gini": compute_gini(likes),
        "creator_likes_gini": compute_gini(
            [sum(liked[p] for p in author_posts) for author_posts in by_author.values()]
        ),
        "unliked_share": likes.count(0) / len(likes),
        "top1_likes_share": sum(likes[-math.ceil(len(likes) / 100) :]) / sum(likes),
        "reaction_age": stats.median(ages) / timedelta(hours=1),
        "burstiness": stats.mean(
            (stats.pstdev(g) - stats.mean(g)) / (stats.pstdev(g) + stats.mean(g)) for g in gaps
        ),
        "weekly_return": stats.mean(len(weeks[w] & weeks[w + 1]) / len(weeks[w]) for w in range(8)),
        "author_effect": (between - within) / (between + (n0 - 1) * within),
    }


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_statistics_match_the_reference_and_tables_round_trip(read_tables, tmp_path, seed):
    rng, first = random.Random(seed), make_utc_time(2023, 12, 5)
    authors = ["", "@ann", "Lee, Bo", "007", *(f"u{number}" for number in range(40))]
    posts = [
        (f"p{n}", authors[int(44 * rng.random() ** 3)], first + timedelta(seconds=second))
        for n, second in enumerate(rng.sample(range(5000, 130 * 86400), 500))
    ]
    posts.append(("first", "u1", first + timedelta(hours=1)))
    reactions = [
        (
            post,
            rng.choice(authors),
            time + timedelta(minutes=int(rng.paretovariate(0.7)) % 10**5),
            kind,
        )
        for post, _, time in posts
        for kind in rng.choices(["like", "like", "comment", "share", "dislike"], k=rng.randrange(9))
    ]
    reactions = [
        (post, user, time.replace(hour=0, minute=0, second=0) if kind == "dislike" else time, kind)
        for post, user, time, kind in reactions
    ]
    log = read_tables(
        pd.DataFrame(posts, columns=["post", "author", "time"]).to_csv(),
        pd.DataFrame(reactions, columns=["post", "user", "time", "kind"]).to_csv(),
    )
    statistics = log.facts()
    assert list(statistics.index) == [first, first + timedelta(65)]
    for start, row in statistics.iterrows():
        assert row.to_dict() == pytest.approx(compute_reference_statistics(posts, reactions, start))
    pd.testing.assert_frame_equal(log.between(end=first + timedelta(65)).facts(), statistics[:1])

    log.write(tmp_path / "copy")
    copy = read_log(tmp_path / "copy")
    assert (to_rows(copy.posts), to_rows(copy.reactions)) == (
        to_rows(log.posts),
        to_rows(log.reactions),
    )
    assert '"@ann' not in (tmp_path / "copy" / "posts.csv").read_text()
    with pytest.raises(ValueError, match="copy is not empty"):
        log.write(tmp_path / "copy")


def test_short_log_is_one_window_with_nan_for_undefined_statistics(read_tables):
    (statistics,) = read_tables().facts().to_dict("records")
    assert (statistics["posts_per_day"], statistics["posters"], statistics["reaction_age"]) == (
        2 / 13,
        1,
        2,
    )
    assert statistics["likes_per_post"] == statistics["unliked_share"] == 0.5
    assert math.isnan(statistics["burstiness"]) and math.isnan(statistics["creator_likes_gini"])
    assert read_tables(reactions="post,user,time,kind\n").facts()["likes_per_post"].item() == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "times",
    [
        ("1709303400", "1710288300"),
        ("1709303400000", "1710288300000000000"),
        ("1709303400.0", "2024-03-13 00:05"),
        ("2024-03-01T16:30:00+02:00", "2024-03-13 00:05:00"),
        ("2024-03-01 14:30:00 UTC", "2024-03-12 19:05:00-05"),
        ("01.03.2024 14:30", "13.03.2024 00:05"),
        ("3/1/2024 2:30 PM", "3/13/2024 12:05:00 AM"),
        ("2024/03/01 14:30:00", "20240313T000500Z"),
        ("202403011430", "202403130005"),
        ("20240301143000", "20240313_000500"),
        ("Fri Mar 01 15:30:00 +0100 2024", "13 March 2024 00:05"),
    ],
)
def test_common_time_formats_are_parsed(read_tables, times):
    log = read_tables("post,author,time\n1,7,{}\n2,,{}\n".format(*times))
    assert to_rows(log.posts) == [
        (1, 7, make_utc_time(2024, 3, 1, 14, 30)),
        (2, None, make_utc_time(2024, 3, 13, 0, 5)),
    ]


def test_timezone_and_day_first_resolve_ambiguous_times(read_tables):
    posts = "post,author,time\n1,7,01/07/2024 12:00\n2,7,2024-07-01T12:00Z\n"
    reactions = REACTIONS.replace("2024-03", "2024-08")
    log = read_tables(posts, reactions, options={"timezone": "Europe/Paris", "day_first": True})
    assert list(log.posts["time"]) == [make_utc_time(2024, 7, 1, 10), make_utc_time(2024, 7, 1, 12)]
    assert to_rows(log.reactions)[1][2:] == (make_utc_time(2024, 8, 14), "like", True)
    with pytest.raises(ValueError, match="unknown timezone 'Paris'"):
        read_tables(options={"timezone": "Paris"})


@pytest.mark.slow
def test_common_export_formats_are_parsed(read_tables, tmp_path):
    clean, directory = read_tables(), tmp_path / "other"
    directory.mkdir()
    posts = "Posts, by time\n\nCreated At\tText\tUser ID\tID\n"
    posts += "1709303400\ta, b\t7.0\t1\n1710288300\t\tNULL\t2"
    reactions = (
        "KIND;Time;User;Post\r\nComment;1709310600;8;1\r\n;;;\r\n LIKE;2024-03-14 00:00;NA;2;"
    )
    (directory / "Posts.txt").write_bytes(posts.encode("utf-16"))
    (directory / "reactions.CSV.gz").write_bytes(gzip.compress(reactions.encode("utf-8-sig")))
    log = read_log(directory)
    assert (to_rows(log.posts), to_rows(log.reactions)) == (
        to_rows(clean.posts),
        to_rows(clean.reactions),
    )


def test_reactions_to_absent_posts_are_counted_and_reported(read_tables, caplog):
    log = read_tables(reactions=REACTIONS + "3,8,2024-03-14,like\n" * 2)
    assert (len(log.reactions), log.absent) == (2, {"reactions": 2})
    assert "Dropped 2 of 4 reactions" in caplog.text
    with pytest.raises(ValueError, match="reactions: none of its posts, such as '01'"):
        read_tables(reactions="post,user,time,kind\n01,8,2024-03-14,like\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "text", "message"),
    [
        ("posts", "post,time\n1,2024-01-01\n", "line 1: the column 'author' is missing"),
        ("posts", POSTS + "\n1,7,2024-03-01\n", "line 5: post '1' is listed twice"),
        ("posts", POSTS + "3,7,01/02/2024\n", "line 4: time '01/02/2024' could have the day or"),
        ("posts", POSTS + "3,7,13/02/2024\n4,7,02/13/2024\n", "line 5: .* has the month first"),
        ("posts", POSTS + "3,7,2024-02-30\n", "line 4: time '2024-02-30' is not a date"),
        ("posts", POSTS + "3,7,1/2/24\n", "line 4: .* is not a date"),
        ("posts", POSTS + "3,7,45352.5\n", "line 4: .* is not a date"),
        ("posts", POSTS + "3,7,March 2024\n", "line 4: .* is not a date"),
        ("posts", POSTS + "3,7,99240301143000\n", "line 4: .* is not between"),
        ("posts", POSTS + "3,7,202413011430\n", "line 4: .* is not a date"),
        ("posts", POSTS + "3,7,240301143000\n", "line 4: .* is not a date"),
        ("posts", POSTS + "3,7\n", "line 4: time '' is not a date"),
        ("posts", POSTS + "3,7,2024-03-01 10:00 CST\n", "line 4: .*zone's abbreviation"),
        ("posts", POSTS + "3,1.23457E+17,2024-03-01\n", "line 4: author .*has rounded"),
        ("posts", POSTS + POSTS, "line 4: .*repeats the header"),
        ("reactions", REACTIONS + "1,8,2024-03-14,love\n", "line 4: kind 'love' is unknown"),
        ("reactions", REACTIONS + ",8,2024-03-14,like\n", "line 4: post '' is not an id"),
        ("reactions", "post,user,time,kind,count\n1,8,2024-03-14,like,\n", "line 2: count ''"),
        ("posts", POSTS + "3,1763571234567890176.0,2024-03-01\n", "line 4: .*has lost digits"),
        ("posts", POSTS + "3,1.763571234567890176e+18,2024-03-01\n", "line 4: .*has lost digits"),
        ("reactions", "post,user,time,kind,count\n1,8,2024-03-14,like,1.000\n", "line 2: count"),
        ("reactions", "", "has no rows"),
        ("follows", "follower,followed\n1,NULL\n", "line 2: followed 'NULL' is not an id"),
        ("impressions", "post,user,time,slot\n1,8,2024-03-14,1.5\n", "line 2: slot '1.5'"),
    ],
)
def test_invalid_table_error_names_file_line_and_cause(read_tables, table, text, message):
    with pytest.raises(ValueError, match=f"{table}.csv: {message}"):
        read_tables(**{table: text})


def test_directory_with_missing_or_misnamed_table_is_rejected(read_tables, tmp_path):
    with pytest.raises(ValueError, match=r"contains no posts\.csv"):
        read_log(tmp_path)
    with pytest.raises(ValueError, match=r"contains impression\.csv but no impressions\.csv"):
        read_tables(impression="")


@pytest.mark.slow
def test_audit_states_whether_it_measures_likes_or_visibility(read_tables, tmp_path):
    def run_audit():
        result = CliRunner().invoke(
            build_app(), ["audit", str(tmp_path), "--out", str(tmp_path / "a")]
        )
        assert result.exit_code == 0, result.exception
        return result.output + (tmp_path / "a" / "report.html").read_text()

    read_tables()
    assert run_audit().count("measures likes, not visibility") == 2
    impressions = "post,user,time,slot\n1,8,1709310600,0\n1,9,1709310600,2\n3,9,1709310600,0\n"
    read_tables(
        POSTS + "3,8,2024-03-01\n4,9,2024-03-01\n",
        impressions=impressions,
        follows="follower,followed\n8,7",
    )
    assert "not visibility" not in run_audit()
    visibility = pd.read_csv(tmp_path / "a" / "visibility.csv", index_col=0)["value"]
    assert visibility["content_gini"] == pytest.approx(compute_gini([2, 0, 1, 0]))
    assert visibility["creator_coverage"] == pytest.approx(2 / 3)
    assert visibility["weighted_creator_gini"] == pytest.approx(compute_gini([1.5, 1, 0]))
