"""The accumulators. They are cleared after the warm-up, and a period takes their differences.

A new sum that a metric or a reward term reads belongs here.
"""

ACCUMULATOR_TABLES = ("impressions", "exposure", "topics_shown")
ACCUMULATOR_FIELDS = {
    "users": "engagements items_shown requests feeds engagements_given feed_relevance unwritten "
    "empty_slots",
    "groups": "exposure",
    "generators": "empty",
    "totals": "requests feeds engagements exposure relevance empty_slots empty_exposure "
    "later_impressions",
}
