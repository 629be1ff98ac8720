"""Read a follow graph from an edge list, GraphML or GML."""

import logging
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx

from feedgym.data.graph_tables import read_edges, read_labels
from feedgym.data.ids import PLAIN_INT
from feedgym.data.network import Network, from_edges
from feedgym.data.table import FilePath, open_lines, prefix_errors

_GML_OPENING = re.compile(r'^(?:[^"#\n]|"[^"\n]*")*?\bgraph\s*\[', re.MULTILINE)
_OTHER_FORMAT = re.compile(r"\s*(<\?xml|<graphml|<gexf|[\[{]\s*[\[{\"]|graph\s*\[|\*[Vv]ertices)")


@dataclass
class _GraphData:
    """A parsed graph file, with ids and labels as text, self-loops and duplicate edges."""

    directed: bool
    users: set[str]
    sources: list[str]
    targets: list[str]
    labels: dict[str, str]


def read_graph(
    path: FilePath,
    directed: bool | None = None,
    groups: FilePath | None = None,
    *,
    header: bool | None = None,
    groups_header: bool | None = None,
) -> nx.Graph | nx.DiGraph:
    """Read a follow graph from a local file, in which u→v means that u follows v.

    Args:
        path: GraphML (`.graphml`), GML (`.gml`) or, under any other name, an edge list.
            A further `.gz` means gzip.
        directed: Whether edges are directed. Required for an edge list; GraphML and GML declare it.
        groups: A file of `id, label` rows. It replaces any groups in the graph's own file.
        header: Whether the edge list has a header row, if detection is ambiguous.
        groups_header: The same for the `groups` file.

    Returns:
        The graph, with users in sorted order and labels in the node attribute `"group"`. Ids are
        ints if all are written as plain ints, and strings otherwise. `graph.graph` holds the
        counts `"self_loops_dropped"` and `"repeated_edges_dropped"`.

    Raises:
        ValueError: A file cannot be read or is ambiguous. The message names it and the cause.
    """
    flags = {"directed": directed, "header": header, "groups_header": groups_header}
    for name, flag in flags.items():
        if flag is not None and not isinstance(flag, bool):
            raise ValueError(f"{name} must be True, False or None, not {flag!r}")
    data = _read_graph_data(path, directed, groups, header, groups_header)
    users, endpoints = _convert_graph_data(data)
    graph = nx.DiGraph() if data.directed else nx.Graph()
    nodes = ((id_, {} if users[id_] is None else {"group": users[id_]}) for id_ in sorted(users))
    graph.add_nodes_from(nodes)
    edges = [edge for edge in zip(endpoints, endpoints, strict=True) if edge[0] != edge[1]]
    graph.add_edges_from(edges)
    graph.graph["self_loops_dropped"] = len(data.sources) - len(edges)
    graph.graph["repeated_edges_dropped"] = len(edges) - graph.number_of_edges()
    return graph


def read_network(path: FilePath, directed: bool | None, groups: FilePath | None) -> Network:
    """Read the graph as `read_graph` does, without the time and memory overhead of NetworkX."""
    data = _read_graph_data(path, directed, groups)
    network = from_edges(*_convert_graph_data(data), data.directed)
    edge_count, kind = len(network.ends) // 2, "mutual" if network.mutual else "one-way"
    message = f"Read {len(network.ids):,} users and {edge_count:,} {kind} edges from {path}"
    if dropped_count := len(data.sources) - edge_count:
        message += f", after dropping {dropped_count:,} self-loops and duplicates"
    if labelled_count := sum(map(bool, data.labels.values())):
        message += f"; {labelled_count:,} users have a group"
    logging.getLogger(__name__).info(message)
    return network


def _read_graph_data(
    path: FilePath,
    directed: bool | None,
    groups: FilePath | None,
    header: bool | None = None,
    groups_header: bool | None = None,
) -> _GraphData:
    with prefix_errors(path), open_lines(path) as lines:
        suffix = Path(Path(path).name.lower().removesuffix(".gz")).suffix
        data = _parse_graph(list(lines), suffix, directed, header)
    if groups is not None:
        with prefix_errors(groups), open_lines(groups) as lines:
            data.labels = read_labels(list(lines), groups_header, data.users)
    return data


def _parse_graph(
    lines: list[str], suffix: str, directed: bool | None, header: bool | None
) -> _GraphData:
    if suffix in (".graphml", ".gml"):
        data = _parse_markup("".join(lines), suffix)
        if directed not in (None, data.directed):
            kind = "directed" if data.directed else "undirected"
            raise ValueError(f"the file's graph is {kind}, which contradicts directed={directed}")
        return data
    if _OTHER_FORMAT.match("".join(lines[:20])):
        raise ValueError("line 1: not an edge list. GraphML and GML must end in .graphml or .gml")
    if directed is None:
        raise ValueError(
            "an edge list requires `directed`. Pass directed=True (--directed true) if a row "
            "'u v' means that u follows v, or False if the edge is mutual"
        )
    sources, targets = read_edges(lines, header)
    return _GraphData(directed, {*sources, *targets}, sources, targets, {})


def _parse_markup(text: str, suffix: str) -> _GraphData:
    try:
        graph = _parse_gml(text) if suffix == ".gml" else nx.parse_graphml(text)
    # NetworkX does not validate the structure, so malformed input raises arbitrary exceptions.
    except (nx.NetworkXError, ParseError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"not a valid {suffix} file: {error}") from error
    if not graph:
        raise ValueError("has no users")
    default = graph.graph.get("node_default", {}).get("group", "")
    labels = {user: str(label) for user, label in graph.nodes(data="group", default=default)}
    sources, targets = ([edge[index] for edge in graph.edges()] for index in (0, 1))
    return _GraphData(graph.is_directed(), set(graph), sources, targets, labels)


def _parse_gml(text: str) -> nx.Graph:
    # NetworkX rejects a duplicate edge unless the file declares a multigraph.
    graph = nx.parse_gml(_GML_OPENING.sub(r"\g<0> multigraph 1 ", text, count=1), label=None)
    # Writers generate their own node ids and keep the user's ids in "label" or "name".
    for attribute in ("label", "name"):
        ids = {node: str(value) for node, value in nx.get_node_attributes(graph, attribute).items()}
        if len(set(ids.values())) == len(graph):
            return nx.relabel_nodes(graph, ids)
    return nx.relabel_nodes(graph, str)


def _convert_ids(texts: Collection[str]) -> dict[str, int | str]:
    """Map each text to its int if all would survive the round trip, and otherwise to itself."""
    are_integers = all(map(re.compile(PLAIN_INT).fullmatch, texts))
    return {text: int(text) if are_integers else text for text in texts}


def _convert_graph_data(data: _GraphData) -> tuple[dict[Any, Any], Iterator[int | str]]:
    """Return each typed id's group label or None, and the flattened (source, target) pairs."""
    ids = _convert_ids(data.users | data.labels.keys())
    groups = _convert_ids(set(data.labels.values()) - {""})
    users = {id_: groups.get(data.labels.get(text, "")) for text, id_ in ids.items()}
    endpoints = chain.from_iterable(zip(data.sources, data.targets, strict=True))
    return users, map(ids.__getitem__, endpoints)
