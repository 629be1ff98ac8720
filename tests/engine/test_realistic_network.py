"""Shares, dynamic edges and communities."""

import networkx as nx
import numpy as np
import pytest

from feedgym import feature
from tests.support.episodes import RecordedEpisode, approx_binomial, start_uniform_episode

MAX_RELEVANCE = 1 - 1e-8  # a relevance at which every examined item gets an interaction


def test_a_share_reaches_the_sharers_followers_and_credits_the_creator():
    run = start_uniform_episode(
        MAX_RELEVANCE,
        topology=nx.DiGraph([("fan", "sharer"), ("sharer", "author"), ("stranger", "fan")]),
        relevance_response=True,
        share_probability=1,
        comment_probability=0,
        window=72,
        days=2,
    )

    def score_followed_only(obs):
        rank = feature(obs, "rank_followed_newest")
        return np.where(rank > 0, rank, -np.inf)

    impressions = run.simulate(score_followed_only).env.impressions()
    by_author = impressions[impressions.creator == "author"]
    share_rounds = (
        by_author[by_author.outcome == "share"].groupby(["reader", "content"])["round"].min()
    )
    for follower, sharer in [("fan", "sharer"), ("stranger", "fan")]:
        impression_rounds = (
            by_author[by_author.reader == follower].groupby("content")["round"].min()
        )
        assert len(impression_rounds) > 0
        assert (share_rounds[sharer][impression_rounds.index] < impression_rounds).all()
    assert "author" not in set(impressions.reader)  # this user has no followees

    author = run.env.creators().set_index("creator").loc["author"]
    assert author.impressions == len(by_author)
    assert author.engagements == (by_author.outcome == "share").sum()
    assert (run.env.contents().parent == -1).all()  # a share is not a new item


def test_the_shared_feature_marks_exactly_what_followees_shared():
    graph = nx.gnp_random_graph(20, 0.15, seed=0, directed=True)
    run = start_uniform_episode(
        topology=graph, share_probability=0.5, like_probability=0.6, pools={"followed_newest": 100}
    )
    for _ in range(20):
        run.step()
    shares = run.env.impressions().query("outcome == 'share'")
    contents, shared_count = run.env.contents(), 0
    for row, reader in enumerate(run.env.reader_ids):
        eligible = contents[contents.live & (contents.creator != reader)]
        shared = eligible.content.isin(shares.content[shares.reader.isin(list(graph[reader]))])
        timeline = shared | eligible.creator.isin(list(graph[reader]))
        for name, expected in [("shared", shared), ("rank_followed_newest", timeline)]:
            actual = run.env.candidate_ids[row, feature(run.obs, name)[row] > 0]
            assert set(actual) == set(eligible.content[expected])
        shared_count += shared.sum()
    assert shared_count > 0


def get_interaction_pairs(run, outcomes):
    impressions = run.env.impressions()
    impressions = impressions[impressions.outcome.isin(outcomes)]
    return set(zip(impressions.reader, impressions.creator, strict=True))


def test_likes_comments_and_shares_start_follows():
    run = start_uniform_episode(
        topology=nx.empty_graph(40), follow_probability=1, share_probability=0.5, days=1
    ).simulate()
    assert (
        set(run.env.graph().edges)
        == get_interaction_pairs(run, ["like", "comment", "share"])
        != set()
    )
    users, graph = run.env.users(), run.env.graph()
    assert list(users.followers) == [graph.in_degree(user) for user in users.user]


def test_dislikes_end_follows_in_one_direction():
    complete_graph = nx.complete_graph(40, nx.DiGraph)
    run = start_uniform_episode(topology=complete_graph, unfollow_probability=1, days=1).simulate()
    assert (
        set(complete_graph.edges) - set(run.env.graph().edges)
        == get_interaction_pairs(run, ["dislike"])
        != set()
    )


def test_follows_start_with_follow_probability():
    run = start_uniform_episode(
        topology=nx.empty_graph(1000), follow_probability=0.2, rounds_per_day=2
    )
    pair_count = len(get_interaction_pairs(run.simulate(), ["like", "comment"]))
    assert run.env.graph().number_of_edges() / pair_count == approx_binomial(0.2, pair_count)


def test_new_follows_are_capped():
    run = start_uniform_episode(
        topology=nx.cycle_graph(40), follow_probability=1, max_new_follows=3
    ).simulate()
    assert (run.env.users().following == 2 + 3).all()


def make_community_env(**settings):
    return RecordedEpisode(communities=5, days=1, **settings).env


def compute_within_group_fraction(env):
    graph = env.graph()
    group = dict(graph.nodes(data="group"))
    return np.mean([group[u] == group[v] for u, v in graph.edges])


def test_minority_is_group_0_and_other_groups_have_equal_sizes():
    assert list(np.bincount(make_community_env().users().group)) == [100, 225, 225, 225, 225]
    assert list(np.bincount(make_community_env(minority_share=0.04).users().group)) == [
        40,
        *[240] * 4,
    ]


@pytest.mark.slow
@pytest.mark.parametrize("homophily", [0, 0.5, 0.8])
@pytest.mark.parametrize("topology", ["erdos_renyi", "barabasi_albert"])
def test_homophily_keeps_edges_within_groups_at_the_same_density(topology, homophily):
    env = make_community_env(topology=topology, homophily=homophily)
    same_group = 0.1**2 + 4 * 0.225**2  # the probability that two users are in one group
    expected = same_group / (same_group + (1 - same_group) * (1 - homophily))
    assert compute_within_group_fraction(env) == pytest.approx(expected, abs=0.025)
    assert env.users().following.mean() == pytest.approx(20, abs=0.6)


@pytest.mark.parametrize(("weight", "probability"), [(1, 2 / 10), (6, 12 / 20)])
def test_interests_are_biased_to_the_two_home_topics_of_a_group(weight, probability):
    users = make_community_env(home_topic_weight=weight, n_interests=1).users()
    assert (users.interests.str[0] % 5 == users.group).mean() == approx_binomial(probability, 1000)
