"""Delivery of feedback to `Policy.update`, at most once per round."""

import functools
import inspect
from typing import TYPE_CHECKING, Any

from feedgym import Feedback

if TYPE_CHECKING:
    from feedgym_baselines.policies.base import Policy

LAST_ROUND_KEY = "_last_updated_round"  # set through vars(policy), which may be a frozen dataclass


def deliver_feedback(policy: "Policy", feedback: Feedback) -> None:
    """Call `policy.update`, unless `feedback` is empty or its round was already delivered.

    This is the only route to `update`. A round's feedback may come from two sources: a `Run` or
    `PolicyEnv`, before retrieval, and the observation's `feedback` block, when `policy` is called.
    """
    round_index = feedback.round.item(0) if len(feedback.round) else None
    last_round = vars(policy).get(LAST_ROUND_KEY)
    vars(policy)[LAST_ROUND_KEY] = round_index
    if round_index is not None and round_index != last_round:
        policy.update(feedback)


def track_updates(policy_class: Any) -> None:
    """Record direct calls of `update`: a user's wrapper may forward it and also call the policy."""
    update = inspect.getattr_static(policy_class, "update")
    if not inspect.isfunction(update) or hasattr(update, "records_round"):
        return

    @functools.wraps(update)
    def record_and_update(self: "Policy", feedback: Feedback, *args: Any, **kwargs: Any) -> Any:
        if isinstance(feedback, Feedback) and len(feedback.round):
            vars(self)[LAST_ROUND_KEY] = feedback.round.item(0)
        return update(self, feedback, *args, **kwargs)

    vars(record_and_update)["records_round"] = True
    policy_class.update = record_and_update
