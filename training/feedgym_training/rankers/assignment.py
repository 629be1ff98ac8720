"""Assignment of candidates to slots. It uses only NumPy, so that inference needs no torch."""

import functools
import math

import numpy as np

from feedgym.api.kernels import kernel
from feedgym.api.utils import Array

# A candidate's value in a slot is the sum of its three outputs, each times a position discount
# curve. All three curves start at 1.
NO_DISCOUNT, LOG_DISCOUNT, RECIPROCAL_DISCOUNT = CURVES = range(3)


@functools.cache
def compute_discounts(feed_size: int) -> Array:
    """Return (slots, curves): 1, 1 / log2(rank + 1) as in the metrics, and 1 / rank."""
    ranks = np.arange(1.0, feed_size + 1)
    return np.stack([np.ones(feed_size), 1 / np.log2(ranks + 1), 1 / ranks], axis=1)


@kernel
def assign_slots(outputs: Array, mask: Array, discounts: Array) -> Array:
    """Return scores that give each row its highest-value feed among those sorted by position gain.

    Position gain is a candidate's value in the first slot minus that in the last. With that order
    fixed, selection is a dynamic program over candidates and slots.
    """
    scores = np.full(mask.shape, -math.inf)
    width, k = mask.shape[1], len(discounts)
    columns, gains = np.empty(width, np.int64), np.empty(width)
    totals, selected = np.empty(k + 1), np.empty((width, k), np.bool_)
    log, reciprocal = LOG_DISCOUNT, RECIPROCAL_DISCOUNT
    log_drop, reciprocal_drop = 1 - discounts[k - 1, log], 1 - discounts[k - 1, reciprocal]
    for row in range(len(outputs)):
        count = 0  # of the candidates that insertion sort has ordered by gain
        for column in range(width):
            if mask[row, column]:
                output = outputs[row, column]
                gain = output[log] * log_drop + output[reciprocal] * reciprocal_drop
                index = count
                while index > 0 and gains[index - 1] < gain:
                    gains[index], columns[index] = gains[index - 1], columns[index - 1]
                    index -= 1
                gains[index], columns[index] = gain, column
                count += 1
        totals[0], totals[1:] = 0.0, -math.inf  # the maximum value for each count of filled slots
        for index in range(count):
            output = outputs[row, columns[index]]
            base, log_term, reciprocal_term = output[NO_DISCOUNT], output[log], output[reciprocal]
            for slot in range(k - 1, -1, -1):
                value = base + log_term * discounts[slot, log]
                value += reciprocal_term * discounts[slot, reciprocal]
                selected[index, slot] = totals[slot] + value > totals[slot + 1]
                totals[slot + 1] = max(totals[slot + 1], totals[slot] + value)
        slot = min(k, count) - 1  # backtrack from the last slot
        for index in range(count - 1, -1, -1):
            if slot >= 0 and selected[index, slot]:
                scores[row, columns[index]] = -slot
                slot -= 1
    return scores
