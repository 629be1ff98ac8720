"""The table reader, against the standard library's CSV writer."""

import csv
import io
import random

import pytest

from feedgym.data import table
from feedgym.data.columns import read_columns

ALIASES = {"post": (), "author": (), "time": ()}


def read_text(tmp_path, text):
    (tmp_path / "posts.csv").write_text(text)
    columns = read_columns(tmp_path / "posts.csv", ALIASES)
    return columns.texts["post"].tolist(), columns.line_numbers.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("separator", [",", ";", "\t", "|", " "])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_random_rows_keep_their_fields_and_line_numbers(monkeypatch, separator, quoting):
    monkeypatch.setattr(table, "_BLOCK_LINES", 7)  # so that records span blocks
    rng, text, expected = random.Random(0), io.StringIO(), []
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n")
    for index in range(150):
        cells = ["".join(rng.choices('ab é,;|"\n', k=rng.randrange(8))) for _ in range(4)]
        row = [str(index), *(f"{cell}x" for cell in cells[: rng.randrange(5)])]
        if index == 0:
            row = ["a", "b", "c", "d", "e"]
        expected.append((text.getvalue().count("\n") + 1, tuple(map(str.strip, row))))
        writer.writerow(row)
        text.write(rng.choice(["", "", "\n", f"{separator}\n"]))
    blocks = table.read_blocks(io.StringIO(text.getvalue()), separator)
    actual = [pair for b in blocks for pair in zip(b.line_numbers, b.to_tuples(), strict=True)]
    assert actual == expected


@pytest.mark.slow
def test_long_ignored_cell_is_read(tmp_path):
    cell = "x" * 2_000_000
    text = f'post,author,time,text\n1,a,0,{cell}\n2,a,0,"{cell}\n{cell}"\n3,a,0,\n'
    assert read_text(tmp_path, text) == (["1", "2", "3"], [2, 3, 5])


def test_spaces_around_quoted_cells_are_skipped(tmp_path):
    text = 'author, post, time\n"Lee, Bo" , "1, 2", 0\n5" disk, 3, 0\n'
    assert read_text(tmp_path, text) == (["1, 2", "3"], [2, 3])


@pytest.mark.parametrize(
    "texts",
    [
        ['"first', "second", 'third"', "fourth"],
        ['"Hello" she said', '"unclosed', "third", "fourth"],
        ['"two\nlines"', '"code:\n\t\t\tindented"', '"a\ttab"', "fourth"],
    ],
)
def test_quotes_in_tsv_never_merge_rows(tmp_path, texts):
    rows = [f"{post}\ta\t2024-03-01\t{text}\n" for post, text in enumerate(texts)]
    assert read_text(tmp_path, "post\tauthor\ttime\ttext\n" + "".join(rows))[0] == list("0123")


def test_stray_quotes_in_csv_are_rejected_but_multiline_prose_is_read(tmp_path):
    start = 'post,author,time,text\n0,a,2024-03-01,"first\n'
    assert read_text(tmp_path, start + '1, 2, 3, go"\n')[0] == ["0"]
    with pytest.raises(ValueError, match="line 2: a quote is unclosed or misplaced"):
        read_text(tmp_path, start + '1,a,2024-03-02,second"\n')
