"""Longer bars from shorter ones, a whole history at a time."""

import numpy as np

from tidewheel.daemon.core.arrays import Floats, Ints


def merged(values: Floats, firsts: Ints) -> Floats:
    """One bar for each run of bars, given where the runs start. Values are open, high, low, close and volume x bars.

    As in the engine, a volume is unknown only if that of every part is.
    """
    opens, highs, lows, closes, volumes = values
    lasts = np.append(firsts[1:], len(closes)) - 1
    traded = np.add.reduceat(np.nan_to_num(volumes), firsts)
    traded[np.isnan(np.fmax.reduceat(volumes, firsts))] = np.nan
    extremes = np.maximum.reduceat(highs, firsts), np.minimum.reduceat(lows, firsts)
    return np.array([opens[firsts], *extremes, closes[lasts], traded])
