"""A reference implementation of the manual's model, by brute force over the whole catalogue.

The oracle observes an episode through the environment's public interface. It reads only random
outcomes (the graph, traits, readers and interactions) and computes everything else.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
from scipy import stats

from feedgym import Act

LR_WEIGHTS = {
    "recency": 0.28,
    "followed": 0.25,
    "affinity": 0.15,
    "recent_affinity": 0.08,
    "topic": 0.16,
    "similar_followers": 0.08,
    "recency_rounds": 10,
}


@dataclass
class Item:
    id: int
    author: object
    round: int
    topic: int
    quality: float
    impression_ages: list = field(default_factory=list)  # the item's age at each impression
    interactions: list = field(default_factory=list)  # (age, interaction)
    likers: list = field(default_factory=list)  # distinct, in order of first like
    expected: float = 0.0  # expected engagements at average quality

    def count(self, *kinds):
        return sum(interaction in kinds for _, interaction in self.interactions)


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def compute_slot_weight(position):
    return 1 / math.log2(position + 1)


def compute_gini(impression_counts):
    """Half the mean absolute difference over the mean, which equals the paper's Eq. 3."""
    x = np.array(impression_counts, float)
    return np.abs(x[:, None] - x).sum() / (2 * len(x) * x.sum()) if x.sum() else 0.0


def compute_share(numerator, denominator):
    return numerator / denominator if denominator else 0.0


def rank_by_score(scores):
    """Return the keys with a positive score, highest first. Ties are broken by the newer item."""
    return sorted((i for i in scores if scores[i] > 0), key=lambda i: (-scores[i], -i))


def backfill(first, rest, k):
    return [*first, *(item for item in rest if item not in first)][:k]


class Oracle:
    """Create one directly after `reset`, and call `record_step` after every step."""

    def __init__(self, env):
        self.env, self.settings = env.unwrapped, env.unwrapped.settings
        users = self.env.users()
        self.interests = dict(zip(users["user"], users["interests"], strict=True))
        self.group = dict(zip(users["user"], users["group"], strict=True))
        self.quality = dict(zip(users["user"], users["quality"], strict=True))
        self.round, self.items, self.live = 0, [], []
        self.by_author = defaultdict(list)
        self.shown = defaultdict(list)  # reader → items, with repeats
        self.liked = defaultdict(list)
        self.shares = defaultdict(list)  # sharer → (item, the newest item at the time of the share)
        self.affinity = Counter()  # (reader, author)
        self.impression_count, self.exposure = Counter(), Counter()
        self.engagements, self.expected = Counter(), Counter()
        self.feed_relevances = []
        self.round_coverage = (0.0, 0.0)
        self._read_graph()

    def _read_graph(self):
        self.follows = {user: set(followees) for user, followees in self.env.graph().adj.items()}

    def record_step(self):
        feeds, age = self.env.last_round, lambda item: self.round - item.round
        for row, reader in enumerate(feeds.readers.tolist()):
            feed = [self.items[i] for i in feeds.contents[row] if i >= 0]
            self.feed_relevances.append(
                self.compute_feed_relevance(reader, [item.id for item in feed])
            )
            for slot, item in enumerate(feed):
                item.impression_ages.append(age(item))
                self.impression_count[item.author] += 1
                self.exposure[item.author] += compute_slot_weight(slot + 1)
                if feeds.examined[row, slot]:
                    item.expected += self.compute_relevance(reader, item.id, quality=0)
                    self.expected[item.author] += self.compute_relevance(reader, item.id, quality=0)
                self._record_interaction(reader, item, Act(feeds.outcomes[row, slot]))
            self.shown[reader] += [item.id for item in feed]

        table = self.env.contents()
        columns = ("content", "creator", "round", "topic", "quality")
        for values in zip(*(table[c].tolist()[len(self.items) :] for c in columns), strict=True):
            self.items.append(item := Item(*values))
            self.by_author[item.author].append(item)
        active = [item for item in self.items if 0 <= age(item) < self.settings.window]
        served = [self.items[i] for i in set(feeds.contents.flat) - {-1}]
        self.round_coverage = (
            compute_share(len(served), len(active)),
            compute_share(
                len({item.author for item in served}), len({item.author for item in active})
            ),
        )
        self.round += 1
        self.live = [item for item in self.items if age(item) < self.settings.window]
        if self.settings.follow_probability or self.settings.unfollow_probability:
            self._read_graph()

    def _record_interaction(self, reader, item, interaction):
        item.interactions += [(self.round - item.round, interaction)] * (interaction != Act.NOTHING)
        self.engagements[item.author] += interaction in (Act.LIKE, Act.COMMENT, Act.SHARE)
        self.affinity[reader, item.author] += interaction in (Act.LIKE, Act.COMMENT)
        if interaction == Act.LIKE and reader not in item.likers:
            item.likers.append(reader)
            self.liked[reader].append(item)
        if interaction == Act.SHARE:
            self.shares[reader].append((item.id, len(self.items) - 1))

    # Relevance

    def compute_relevance(self, reader, item_id, quality=None):
        item, s = self.items[item_id], self.settings
        log_odds = (
            s.relevance_bias
            + s.topic_bonus * (item.topic in self.interests[reader])
            + s.follow_bonus * (item.author in self.follows[reader])
            + (item.quality if quality is None else quality)
        )
        return sigmoid(log_odds) * (s.repeat_factor if item_id in self.shown[reader] else 1)

    def compute_feed_relevance(self, reader, feed):
        weights = [compute_slot_weight(slot + 1) for slot in range(self.settings.feed_size)]
        weighted_sum = sum(
            w * self.compute_relevance(reader, i) for w, i in zip(weights, feed, strict=False)
        )
        return weighted_sum / sum(weights)

    # Rankings of the whole catalogue

    def compute_popularity(self, item):
        comments = item.count(Act.COMMENT) * self.settings.count_comments
        return item.count(Act.LIKE, Act.DISLIKE, Act.SHARE) + comments

    def get_catalogue(self, reader):
        return [item for item in self.live if item.author != reader]

    def rank_newest(self, reader):
        return sorted((item.id for item in self.get_catalogue(reader)), reverse=True)

    def rank_popular(self, reader):
        return rank_by_score(
            {item.id: 1 + self.compute_popularity(item) for item in self.get_catalogue(reader)}
        )

    def get_shared_items(self, reader):
        """Map each item that a followee shared to the newest item at its latest share."""
        shares = [pair for user in self.follows[reader] for pair in self.shares[user]]
        catalogue = set(self.rank_newest(reader))
        return {item: newest for item, newest in sorted(shares) if item in catalogue}

    def rank_followed_newest(self, reader):
        followee_items = [
            i.id for i in self.get_catalogue(reader) if i.author in self.follows[reader]
        ]
        arrival_times = {item: item for item in followee_items} | self.get_shared_items(reader)
        return sorted(arrival_times, key=lambda item: (-arrival_times[item], -item))

    def rank_followed_popular(self, reader):
        timeline = set(self.rank_followed_newest(reader))
        return [item for item in self.rank_popular(reader) if item in timeline]

    def get_co_likers(self, reader, item):
        index, radius = item.likers.index(reader), self.settings.recent_likers
        return set(item.likers[max(0, index - radius) : index + radius + 1]) - {reader}

    def find_similar_users(self, reader):
        shared = Counter(u for item in self.liked[reader] for u in self.get_co_likers(reader, item))
        return sorted(shared, key=lambda user: (-shared[user], user))[: self.settings.neighbours]

    def rank_user_cf(self, reader):
        similar, shown = set(self.find_similar_users(reader)), set(self.shown[reader])
        unseen = [item for item in self.get_catalogue(reader) if item.id not in shown]
        return rank_by_score({item.id: len(similar.intersection(item.likers)) for item in unseen})

    def rank_item_cf(self, reader):
        audiences = [self.get_co_likers(reader, item) for item in self.liked[reader]]
        unliked = [i for i in self.get_catalogue(reader) if i.likers and reader not in i.likers]
        return rank_by_score(
            {item.id: sum(len(a.intersection(item.likers)) for a in audiences) for item in unliked}
        )

    def rank_interests(self, reader):
        return [
            i for i in self.rank_newest(reader) if self.items[i].topic in self.interests[reader]
        ]

    def get_underexposed_items(self, reader):
        """Return the items that the pool may sample, including ties at the threshold."""
        impression_counts = sorted(
            self.impression_count[creator] for creator in self.get_creators()
        )
        creator_count = math.ceil(
            round(self.settings.underexposed_share * len(impression_counts), 9)
        )
        threshold = impression_counts[max(creator_count, 1) - 1]
        return [
            item.id
            for item in self.get_catalogue(reader)
            if self.impression_count[item.author] <= threshold
        ]

    def get_creators(self):
        return [user for user, items in self.by_author.items() if items]

    def build_feed(self, policy, reader, random_items, follower_share=0.6, **weights):
        """Return a baseline's feed. `random_items` is the random pool, in sampled order."""
        k = self.settings.feed_size
        quota = math.floor(round(follower_share * k, 9) + 0.5)
        match policy:
            case "RC":
                return self.rank_newest(reader)[:k]
            case "P":
                return self.rank_popular(reader)[:k]
            case "Random":
                return random_items[:k]
            case "F":
                return backfill(
                    self.rank_followed_newest(reader)[:quota], self.rank_newest(reader), k
                )
            case "FP":
                return backfill(
                    self.rank_followed_popular(reader)[:quota], self.rank_popular(reader), k
                )
            case "UCF":
                return backfill(self.rank_user_cf(reader), random_items, k)
            case "ICF":
                return backfill(self.rank_item_cf(reader), random_items, k)
        assert policy == "LR"
        union = {*self.rank_followed_newest(reader)[:k], *self.rank_popular(reader)[:k]}
        union |= {*self.build_feed("UCF", reader, random_items)}
        similar, weights = self.find_similar_users(reader), LR_WEIGHTS | weights
        scores = {
            i: self._compute_linear_score(reader, self.items[i], similar, weights) for i in union
        }
        return sorted(union, key=lambda i: (-scores[i], -i))[:k]

    def _compute_linear_score(self, reader, item, similar, w):
        a = math.log(1 + self.affinity[reader, item.author])
        s = sum(item.author in self.follows[user] for user in similar)
        return (
            w["recency"] * math.exp(-(self.round - item.round) / w["recency_rounds"])
            + w["followed"] * (item.author in self.follows[reader])
            + w["affinity"] * a
            + w["recent_affinity"] * (0.5 * a)
            + w["topic"] * self.compute_topic_similarity(reader, item)
            + w["similar_followers"] * math.log(1 + s)
        )

    def compute_topic_similarity(self, reader, item):
        interests, topics = set(self.interests[reader]), {item.topic}
        return len(interests & topics) / len(interests | topics)

    # Metrics

    def compute_group_means(self):
        members, exposure = Counter(self.group.values()), Counter()
        for user, group in self.group.items():
            exposure[group] += self.exposure[user]
        return {group: exposure[group] / members[group] for group in members}

    def compute_reinforcement(self):
        s = self.settings
        closed = [item for item in self.items if self.round - item.round >= s.window]
        reactions = (Act.LIKE, Act.DISLIKE)
        early = [
            sum(
                age < s.reinforcement_age and interaction in reactions
                for age, interaction in item.interactions
            )
            for item in closed
        ]
        later = [sum(age >= s.reinforcement_age for age in item.impression_ages) for item in closed]
        varies = len(set(early)) > 1 and len(set(later)) > 1
        return stats.spearmanr(early, later).statistic if varies else None

    def compute_metrics(self, unwritten=0):
        """Return all metrics but those of churn. `engagement` assumes that no session was skipped.

        `unwritten` counts the items that churned creators did not post, which have no impressions.
        """
        s, creators = self.settings, self.get_creators()
        item_counts = [len(item.impression_ages) for item in self.items] + [0] * unwritten
        impression_counts = [self.impression_count[creator] for creator in creators]
        exposure = np.array([self.exposure[creator] for creator in creators])
        base_log_odds = s.relevance_bias + s.topic_bonus * s.n_interests / s.n_topics
        merit = np.array([sigmoid(base_log_odds + self.quality[creator]) for creator in creators])
        cumulative = np.cumsum([0, *sorted(item_counts, reverse=True)])
        topics = [
            Counter(self.items[i].topic for i in item_ids)
            for item_ids in self.shown.values()
            if item_ids
        ]
        diversity = [1 - sum((n / c.total()) ** 2 for n in c.values()) for c in topics]
        rho, groups, feeds = (
            self.compute_reinforcement(),
            self.compute_group_means().values(),
            self.feed_relevances,
        )
        return {
            "content_gini": compute_gini(item_counts),
            "creator_gini": compute_gini(impression_counts),
            "content_coverage": compute_share(np.count_nonzero(item_counts), len(item_counts)),
            "creator_coverage": compute_share(
                np.count_nonzero(impression_counts), len(impression_counts)
            ),
            "round_content_coverage": self.round_coverage[0],
            "round_creator_coverage": self.round_coverage[1],
            "reinforcement": rho or 0.0,
            "reinforcement_defined": float(rho is not None),
            "top10_share": compute_share(
                np.interp(len(item_counts) / 10, range(len(cumulative)), cumulative), cumulative[-1]
            ),
            "long_tail": compute_share(item_counts.count(0), len(item_counts)),
            "relevance": compute_share(sum(feeds), len(feeds)),
            "engagement": compute_share(self.engagements.total(), len(feeds)),
            "weighted_creator_gini": compute_gini(exposure),
            "merit_gap": sum(abs(exposure / sum(exposure) - merit / sum(merit))) / 2
            if any(impression_counts)
            else 0.0,
            "group_parity": compute_share(min(groups), max(groups)),
            "topic_diversity": compute_share(sum(diversity), len(diversity)),
        }
