import gzip
import random

import networkx as nx
import pandas as pd
import pytest

from feedgym.data.graphs import read_graph

EDGES = {(1, 2), (2, 3), (3, 1)}


@pytest.fixture
def write_file(tmp_path):
    def write_file(content, name="edges.txt"):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return tmp_path / name

    return write_file


@pytest.mark.slow
@pytest.mark.parametrize("name", ["edges.csv", "edges.txt.gz"])
@pytest.mark.parametrize(
    "text",
    [
        "1 2\n2 3\n3 1",
        "1\t2\n2\t3\n3\t1\n",
        "  1   2 \n2\t3\n3 1\n",
        "1, 2\r2, 3\r3, 1\r",
        "\ufeff1;2;0,5\r\n2;3;1,5\r\n;;\r\n3;1;2\r\n",
        "1 2 0,5\n2 3 1,5\n3 1 2,5\n",
        "# a, b\n% c\n\n1 2\n# more\n2 3\n\n3 1\n",
        '"Source","Target"\n"1","2"\n"2","3"\n"3","1"\n',
        "node_2,node_1\n2,1\n3,2\n1,3\n",
        "ego,alter\n1,2\n2,3\n3,1\n",
        "Follows in March,\n,\nnode_1,node_2\n1,2\n2,3\n3,1\n",
        "Follows, as exported\nfrom,to\n1,2\n2,3\n3,1\n",
        "Who follows whom\n1 2\n2 3\n3 1\n",
        "weight,followee,follower\n9,2,1\n9,3,2\n9,1,3\n",
        ",source,target\n0,1,2\n1,2,3\n2,3,1\n",
        "1 2 {'a': 1, 'b': 2}\n2 3 {}\n3 1 {}\n",
        "date,sender,receiver\n2020-01-01,1,2\n2020-01-02,2,3\n2020-01-02,3,1\n",
        "created_at,follower_id,following_id\n2020-01-01,1,2\n2020-01-02,2,3\n2020-01-02,3,1\n",
        "No,user1,user2\n7,1,2\n8,2,3\n9,3,1\n",
        "id,user_a,user_b\n7,1,2\n8,2,3\n9,3,1\n",
        "timestamp,user_a,user_b\n1600000000,1,2\n1600000001,2,3\n1600000002,3,1\n",
        "weight,node2,node1\n5,2,1\n7,3,2\n7,1,3\n",
        "ego,alter,weight\n1,2,3\n2,3,1\n3,1,2\n",
        "1|2\n2|3\n3|1\n",
        "1.0,2.0\n2.0,3.0\n3.0,1.0\n",
        "1\t2\r\n2\t3\r\n3\t1\r\n".encode("utf-16"),
        '1,2,"two\nlines"\n2,3,a;b\n3,1\n',
    ],
)
def test_edge_list_formats_parse_to_the_same_graph(write_file, text, name):
    graph = read_graph(write_file(text, name), directed=True)
    assert list(graph) == [1, 2, 3]
    assert set(graph.edges) == EDGES
    assert graph.graph == {"self_loops_dropped": 0, "repeated_edges_dropped": 0}


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ("007 7\n7 NA\n", {("007", "7"), ("7", "NA")}),
        ("1 2\n2 NA\n", {("1", "2"), ("2", "NA")}),
        ("NA 1\n1 2\n", {("NA", "1"), ("1", "2")}),
        ("gi|1 gi|2\n", {("gi|1", "gi|2")}),
        ("1e+05 2\n2 3E456\n", {("1e+05", "2"), ("2", "3E456")}),
        ("ann bob\n", {("ann", "bob")}),
        ("-1 9007199254740993\n", {(-1, 9007199254740993)}),
        ("Ann Lee,Zoë\nZoë,Ann Lee\n", {("Ann Lee", "Zoë"), ("Zoë", "Ann Lee")}),
        ('from to\n"Lee, Ann" bob\n"#x" bob\n', {("Lee, Ann", "bob"), ("#x", "bob")}),
        ("user1,user2\nuser2,user3\n", {("user1", "user2"), ("user2", "user3")}),
    ],
)
def test_ids_are_preserved_verbatim(write_file, text, edges):
    assert set(read_graph(write_file(text), directed=True).edges) == edges


@pytest.mark.parametrize("directed", [True, False])
def test_dropped_edge_counts_match_a_set_based_reference(write_file, directed):
    rng = random.Random(0)
    pairs = [(rng.randrange(20), rng.randrange(20)) for _ in range(300)] + [(99, 99)]
    graph = read_graph(write_file("".join(f"{u} {v}\n" for u, v in pairs)), directed)
    key = tuple if directed else frozenset
    non_loops = [key(pair) for pair in pairs if pair[0] != pair[1]]
    assert graph.is_directed() == directed
    assert set(map(key, graph.edges)) == set(non_loops)
    assert graph.graph["self_loops_dropped"] == len(pairs) - len(non_loops)
    assert graph.graph["repeated_edges_dropped"] == len(non_loops) - len(set(non_loops))
    assert graph.degree[99] == 0


def test_ambiguous_first_row_requires_header_option(write_file):
    path = write_file("# follows\nego,alter\nann,bob\n")
    with pytest.raises(
        ValueError, match=r"edges.txt: line 2: 'ego,alter'.*start it with #.*'source,target'"
    ):
        read_graph(path, True)
    assert set(read_graph(path, True, header=True)) == {"ann", "bob"}
    assert set(read_graph(path, True, header=False)) == {"ego", "alter", "ann", "bob"}


def test_pandas_default_column_names_are_skipped_on_request(tmp_path):
    pd.DataFrame(sorted(EDGES)).to_csv(tmp_path / "edges.csv", index=False)
    assert set(read_graph(tmp_path / "edges.csv", True, header=True).edges) == EDGES


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# nothing\n", "has no rows"),
        ("source,target\n", "line 1: .*no rows below"),
        ("1 2\n\n3\n", "line 3: .*no id in column 2"),
        ("user1,user2\nuser3,user4\n", "line 1: .*could be data"),
        ("1,2\n#N/A,3\n", "line 2: user .* is not an id"),
        ("from,to\n-,-\n1,2\n", "line 2: user .* is not an id"),
        ("source,target\n1,2\n2,NULL\n4,NaN\n", "line 3: user 'NULL' is not an id"),
        ("source,target\n1,2\n2,[deleted]\n", "line 3: .*is not an id"),
        ("1 2\n2 1763571234567890176.0\n", "line 2: .*has lost digits"),
        ("source,target\n1.23457E+17,783214\n", "line 2: .*a spreadsheet has rounded"),
        ("123456789012345000 223456789012345000\n1 323456789012345000", "line 1: .*rounded"),
        ("0 1 1 0\n1 0 1 0\n1 1 0 1\n0 0 1 0\n", "line 1: .*adjacency matrix"),
        ("0,2.5,1\n3,0,0\n1,4,0\n", "line 1: .*adjacency matrix"),
        (",a,b,c\na,0,1,1\nb,1,0,0\nc,1,0,0\n", "line 1: .*adjacency matrix"),
        ("1600000000 1 2\n1600000001 2 3\n1600000002 1 3\n", "line 1: .*source and target"),
        ("2020-01-01,1,2\n2020-01-01,3,4\n", "line 1: .*source and target"),
        ("weight,ego,alter\n5,1,2\n7,3,4\n", "line 2: .*source and target"),
        ("wave,ego,alter\n5,1,2\n7,2,3\n7,3,1\n", "line 2: .*source and target"),
        ("3\n1 2\n", "line 1: .*no id in column 2"),
        ("1,2\n,3\n", "line 2: .*no id in column 1"),
        ("1,2\n2,3\n3;1\n", "line 3: .*separated by ','"),
        ("1 2 3\n2 3\n", "line 1: .*more than two users"),
        ('1,2\n"2,3\n3,1\n', "line 2: a quote"),
        ('1,2\n"2,3\n3",1\n', "line 2: .*multiple lines"),
        ("a,b\n1,2\n2,3\na,b\n3,1\n", "line 4: .*repeats the header"),
        ("from,to\n1,2\nfrom,to\n2,3\n", "line 3: .*repeats the header"),
        ("1,2\nfrom,to\n2,3\n", "line 2: .*header"),
        ("Follows 2024\n1 2\n2 3\n", "line 1: .*could be data"),
        ("from to\n1 5 6\n2 6 7\n", "line 1: .*fewer columns"),
        (",ego,alter\n0,1,2\n", "line 2: .*add a header that names them"),
        ("id,ego,alter\n0,1,2\n", "line 2: .*source and target"),
        ("1,2.0\n2,3.0\n", "line 1: .*both as 2 and as 2.0"),
        ("from,to\nZo\xeb,a\nZoe\u0308,a\n", "line 3: .*other Unicode characters"),
        ("a,#b\n#b,c\nc,a\n", "line 2: '#b' is a user"),
        ("1,2\n2,Zoë\n".encode("cp1252"), "not UTF-8 text, at .*Zo.*CSV UTF-8"),
        ('<?xml version="1.0"?>\n<gexf a="b">\n', "line 1: not an edge list"),
    ],
)
def test_invalid_edge_list_error_names_file_line_and_cause(write_file, content, message):
    with pytest.raises(ValueError, match=f"edges.txt: {message}"):
        read_graph(write_file(content), directed=True)


def test_invalid_arguments_are_rejected(write_file, tmp_path):
    with pytest.raises(ValueError, match="an edge list requires `directed`"):
        read_graph(write_file("1 2\n"))
    with pytest.raises(ValueError, match="directed must be True"):
        read_graph(write_file("1 2\n"), directed="false")
    with pytest.raises(ValueError, match=r"absent\.txt: No such file"):
        read_graph(tmp_path / "absent.txt", True)
    with pytest.raises(ValueError, match="only local files"):
        read_graph(write_file("1 2\n").as_uri(), True)
    (tmp_path / "cut.gz").write_bytes(gzip.compress(b"1 2\n")[:-6])
    with pytest.raises(ValueError, match=r"cut\.gz: Compressed file ended"):
        read_graph(tmp_path / "cut.gz", True)


@pytest.mark.parametrize(
    "text",
    [
        '1 NA\n2 "New York"\n9 NA\n',
        "id,country\n1,NA\n2,New York\n3,\n9,NA\n1,NA\n",
        "Countries\nmember\tcountry\n9\tNA\n1\tNA\n2\tNew York\n",
        "Label;Id;Group\nx;1;NA\ny;2;New York\nz;9;NA\n",
        ",id,country\n0,1,NA\n1,2,New York\n2,9,NA\n",
    ],
)
def test_group_file_formats_parse_to_the_same_labels(write_file, text):
    graph = read_graph(write_file("1 2\n2 3\n"), False, write_file(text, "groups.csv"))
    assert dict(graph.nodes(data="group")) == {1: "NA", 2: "New York", 3: None, 9: "NA"}
    assert graph.degree[9] == 0


def test_id_type_is_inferred_from_both_files(write_file):
    graph = read_graph(write_file("1 2\n"), False, write_file("1 5\n007 6\n", "groups.txt"))
    assert dict(graph.nodes(data="group")) == {"007": 6, "1": 5, "2": None}


def test_ambiguous_first_label_requires_groups_header_option(write_file):
    edges, groups = write_file("ann bob\n"), write_file("cy,red\nann,blue\n", "groups.csv")
    with pytest.raises(ValueError, match=r"groups.csv: line 1: .*'id,group' above it"):
        read_graph(edges, True, groups)
    assert read_graph(edges, True, groups, groups_header=False).nodes["cy"] == {"group": "red"}
    assert "cy" not in read_graph(edges, True, groups, groups_header=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,a\n1,b\n", "line 2: .*already in group 'a'"),
        ("1,north\n2,North\n", "line 2: group 'North' is a variant of an earlier label"),
        ("1 Peru\n2 New York\n", "line 2: .*Quote labels"),
        ("1,a\n2,a\n3;b\n", "line 3: .*not an id and a label"),
        ("1,5\nTotal,5\n", "line 2: .*looks like a sum"),
        ("id,age,country\n1,30,Peru\n", ".*Name one 'group'"),
        ("id,group\n01,a\n2,b\n", "line 2: .*labels '01', while the graph has '1'"),
        ("7,a\n8,b\n", "line 1: .*labels no user of the graph"),
    ],
)
def test_invalid_group_file_error_names_line_and_cause(write_file, text, message):
    with pytest.raises(ValueError, match=f"groups.csv: {message}"):
        read_graph(write_file("1 2\n"), True, write_file(text, "groups.csv"))


def test_labels_that_match_few_users_are_rejected(write_file):
    edges = write_file("1 2\n2 3\n3 4\n")
    with pytest.raises(ValueError, match=r"line 2: .*only 1 of the 4 labels"):
        read_graph(edges, True, write_file("4,a\n5,a\n6,b\n7,b\n", "groups.csv"))
    assert read_graph(edges, True, write_file("4,a\n", "groups.csv")).nodes[4] == {"group": "a"}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_unnamed_column_is_ignored_if_last_and_rejected_if_first(write_file, seed):
    rng = random.Random(seed)
    edges = list(nx.gnm_random_graph(rng.randrange(50, 300), 900, seed, directed=True).edges)
    rng.shuffle(edges)
    weights = [rng.randrange(1, 6) for _ in edges]
    for extra in (weights, range(900), range(1_600_000_000, 1_600_000_900)):
        rows = list(zip(edges, extra, strict=True))
        path = write_file("".join(f"{u} {v} {x}\n" for (u, v), x in rows))
        assert set(read_graph(path, True).edges) == set(edges)
        with pytest.raises(ValueError, match="has ambiguous user columns"):
            read_graph(write_file("".join(f"{x} {u} {v}\n" for (u, v), x in rows)), True)


@pytest.mark.parametrize("name", ["g.graphml", "g.graphml.gz", "g.gml", "g.gml.gz"])
@pytest.mark.parametrize("kind", [nx.MultiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize(("a", "b", "c"), [(10, 20, 30), ("007", "NA", "Zoë")])
def test_graphml_and_gml_preserve_ids_edges_and_groups(tmp_path, name, kind, a, b, c):
    original = kind([(a, b), (a, b), (b, b)])
    original.add_node(c, group="red")
    (nx.write_graphml if "graphml" in name else nx.write_gml)(original, tmp_path / name)
    graph = read_graph(tmp_path / name)
    assert type(graph) is (nx.DiGraph if original.is_directed() else nx.Graph)
    assert list(graph.edges) == [(a, b)]
    assert dict(graph.nodes(data="group")) == {a: None, b: None, c: "red"}
    assert graph.graph == {"self_loops_dropped": 1, "repeated_edges_dropped": 1}
    with pytest.raises(ValueError, match="contradicts directed="):
        read_graph(tmp_path / name, directed=not original.is_directed())


def test_gml_accepts_missing_labels_and_undeclared_duplicate_edges(write_file):
    edge = "edge [ source 4 target 5 ]"
    text = f'Creator "a graph [v1]"\ngraph\n[ node [ id 4 group 1 ] node [ id 5 ] {edge} {edge} ]'
    graph = read_graph(write_file(text, "g.GML"), groups=write_file("5,b\n", "groups.csv"))
    assert list(graph.edges) == [(4, 5)]
    assert graph.graph["repeated_edges_dropped"] == 1
    assert dict(graph.nodes(data="group")) == {4: None, 5: "b"}


@pytest.mark.parametrize(
    ("name", "text"), [("g.gml", "graph [\nnode [ id ? ] ]"), ("g.graphml", "<graphml>\n<a></b>")]
)
def test_malformed_markup_error_names_the_line(write_file, name, text):
    with pytest.raises(ValueError, match=rf"{name}: not a valid .*(line |\()2"):
        read_graph(write_file(text, name))
