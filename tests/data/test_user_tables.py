"""Parsing of the table for the setting `users`."""

import numpy as np
import pandas as pd
import pytest

from feedgym.data.users import read_users

CANONICAL_CSV = (
    "id,activity,quality,interests,group,joined\n7,1.5,-0.5,4 0,south,\n3,,2,,,10\n5,0,,2,north,0\n"
)
NAN = np.nan


@pytest.fixture
def read_text(tmp_path):
    def read_text(text):
        (tmp_path / "users.csv").write_text(text)
        return read_users(tmp_path / "users.csv")

    return read_text


def format_columns(users):
    return repr([column.tolist() for column in vars(users).values()])


def test_values_and_blanks_are_parsed(read_text):
    users = read_text(CANONICAL_CSV)
    assert users.ids.tolist() == [7, 3, 5]
    np.testing.assert_equal(users.activity, [1.5, NAN, 0])
    np.testing.assert_equal(users.quality, [-0.5, 2, NAN])
    np.testing.assert_equal(users.joined, [NAN, 10, 0])
    assert users.interests.tolist() == [[0, 4], [-1, -1], [2, -1]]
    assert (users.groups.tolist(), users.group_labels.tolist()) == ([1, -1, 0], ["north", "south"])


def test_input_formats_parse_to_the_same_users(read_text):
    frame = pd.DataFrame(
        {
            "activity": [1.5, None, 0],
            "quality": [-0.5, 2, None],
            "interests": [[4, 0], [], (2,)],
            "group": ["south", None, "north"],
            "joined": [None, 10, 0],
        },
        index=pd.Index([7, 3, 5], name="user"),
    )
    excel = (
        "Users by group\n\nGroup;User ID;Activity;Quality;Note;Interests;Day of joining\n"
        'south;7;1,5;-0,5;x;"4;0"\n;;;\nNULL;3;NA;2;;;10\nnorth;5;0;;;2;0;\n'
    )
    variants = (
        read_text(CANONICAL_CSV),
        read_text(excel),
        read_users(frame),
        read_text(frame.to_csv()),
    )
    assert len({format_columns(users) for users in variants}) == 1
    assert format_columns(read_text(CANONICAL_CSV.replace("1.5", "1.6"))) != format_columns(
        variants[0]
    )


def test_every_column_is_optional(read_text):
    users = read_text("quality\n1\n2\n")
    assert users.ids.tolist() == [0, 1] and users.groups.tolist() == [-1, -1]
    assert users.interests.shape == (2, 0) and np.isnan(users.activity).all()
    assert read_text("id,group\n007,10\nbo,9\n").groups.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,activity\n", "has no users"),
        ("a,b\n1,2\n", "has no header with any of the columns"),
        ("id,activty\n1,2\n", "unknown column 'activty'; did you mean 'activity'"),
        ("id,activity\n1,2\n\n1,3\n", "line 4: id '1' is listed twice"),
        ("id,activity\n,2\n", "line 2: id '' is not an id"),
        ("id,activity\n1,-2\n", "line 2: activity '-2' is below 0"),
        ("id,activity\n1,2\nTotal,2\n", "line 3: id 'Total' looks like a footer"),
        ("id,group\n1,north\n2,North\n", "line 3: group 'North' is a variant of an earlier label"),
        ("id,quality\n1,high\n", "line 2: quality 'high' is not a number"),
        ("id;activity\n1;1,234\n", "line 2: .*decimal comma or a thousands separator"),
        ("id,interests\n1,0,4\n", "line 2: has 3 fields and the header 2"),
        (
            "id,interests\n1,cats\n",
            "line 2: interests 'cats' is not a list of 0-based topic indices",
        ),
        ("id,joined\n1,2020-01-01\n", "line 2: joined '2020-01-01' is not a number"),
    ],
)
def test_invalid_table_error_names_line_and_cause(read_text, text, message):
    with pytest.raises(ValueError, match=f"users.csv: {message}"):
        read_text(text)
