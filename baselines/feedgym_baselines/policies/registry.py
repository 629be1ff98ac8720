"""Lookup and parsing of policy names."""

import dataclasses
import pkgutil
import re
import tomllib
from importlib.metadata import entry_points
from typing import Any

from feedgym.api.utils import format_unknown_name
from feedgym_baselines.policies.base import Policy
from feedgym_baselines.policies.builtin import fairness, linear, paper, platforms
from feedgym_baselines.policies.builtin.factorisation import Factorisation
from feedgym_baselines.policies.builtin.max_min import PMMF
from feedgym_baselines.policies.builtin.online_learners import Bandit
from feedgym_baselines.policies.builtin.rich_get_richer import RichGetRicher
from feedgym_baselines.policies.builtin.twitter import Twitter

PAPER_POLICIES = ("RC", "P", "UCF", "ICF", "F", "FP", "LR")
_POLICY_FAMILIES: tuple[tuple[type[Policy], ...], ...] = (
    (paper.RC, paper.P, paper.UCF, paper.ICF, paper.F, paper.FP, linear.LR, paper.Random),
    (fairness.Greedy, fairness.FairCo, fairness.FrankWolfe, fairness.ExposurePenalty, PMMF),
    (RichGetRicher,),
    (platforms.HackerNews, platforms.Reddit, platforms.Mastodon, Twitter),
    (Factorisation, Bandit),
)
POLICIES: dict[str, type[Policy]] = {
    policy.__name__: policy for family in _POLICY_FAMILIES for policy in family
}
LONG_NAMES = {
    "ReverseChronological": "RC",
    "Popularity": "P",
    "UserCollaborativeFiltering": "UCF",
    "UserUserCollaborativeFiltering": "UCF",
    "ItemItemCollaborativeFiltering": "ICF",
    "ItemCollaborativeFiltering": "ICF",
    "Followers": "F",
    "FollowerReverseChronological": "F",
    "FollowerPopularity": "FP",
    "FollowersPopularity": "FP",
    "LinearRanker": "LR",
    "Factorization": "Factorisation",
    "MatrixFactorisation": "Factorisation",
    "MatrixFactorization": "Factorisation",
}


def make_policy(name: str, /, **parameters: Any) -> Policy:
    """Create a built-in policy.

    Args:
        name: Its short or long name. Case, spaces and punctuation are ignored.
        **parameters: The arguments of its constructor.

    Returns:
        The policy.
    """
    names = {**{short: short for short in POLICIES}, **LONG_NAMES}
    by_normalized_name = {_normalize_name(alias): short for alias, short in names.items()}
    if not (short_name := by_normalized_name.get(_normalize_name(name))):
        raise ValueError(format_unknown_name("policy", name, names))
    policy: Any = POLICIES[short_name]
    accepted = [field.name for field in dataclasses.fields(policy) if field.init]
    for parameter in parameters:
        if parameter not in accepted:
            raise ValueError(format_unknown_name(f"{short_name} parameter", parameter, accepted))
    return policy(**parameters)


def parse_policy(text: str) -> Any:
    """Parse `FP`, `F(follower_share=0.3)`, `ranker:NAME_OR_PATH` or `module:attribute`."""
    if call := re.fullmatch(r"([^:(]+)\((.*)\)", text.strip()):
        return make_policy(call[1], **parse_pairs(call[2]))
    prefix, colon, rest = text.partition(":")
    if not colon:
        return make_policy(text)
    # An entry point avoids an import of the training package, which is a higher layer.
    for loader in entry_points(group="feedgym.policy_loaders", name=prefix):
        return loader.load()(rest)
    try:
        return pkgutil.resolve_name(text)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"cannot import the policy {text!r}: {error}") from error


def parse_pairs(text: str) -> dict[str, Any]:
    """Parse `a=1, b=-0.5` as a TOML inline table."""
    try:
        return tomllib.loads(f"pairs = {{{text}}}")["pairs"]
    except tomllib.TOMLDecodeError:
        raise ValueError(f"expected pairs such as a=1,b=-0.5, not {text!r}") from None


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", str(name).lower())
