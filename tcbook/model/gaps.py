"""The errors that are wild: past a gap, or in a pair of tails so heavy that the noise has no variance."""

import numpy as np

Array = np.ndarray
LEAST_ERROR = 5  # in robust standard deviations: nothing smaller is wild
_GAP = 14  # a step this many times its mean turns up once in a million
_BELOW = 50  # steps that give the tail's slope
_LEAST_POWER = 2.5  # of a tail's fall; at 2 the variance is infinite
_MOST_SHARE = 0.25


def wild_errors(errors: Array) -> Array:
    """Mark the wild ones among errors in robust standard deviations.

    Cutting one long tail would move the mean. Cutting two that are alike leaves it, and is worth while if
    they fall so slowly that the noise hardly has a variance.
    """
    wild, far = beyond_a_gap(errors), np.abs(errors) > LEAST_ERROR
    rest = errors[far & ~wild]
    if abs(np.sign(rest).sum()) >= min(3 * np.sqrt(len(rest)), len(rest) / 2) or len(rest) < _BELOW / 2:
        return wild
    top = np.log(np.sort(np.abs(rest))[-2 * _BELOW :])
    return wild | far if np.mean(top[1:] - top[0]) > 1 / _LEAST_POWER else wild  # Hill's estimate


def beyond_a_gap(errors: Array) -> Array:
    """Mark the errors past a gap in either tail. They come in standard deviations."""
    wild = np.zeros(len(errors), dtype=bool)
    for sizes in (errors, -errors):
        count = min(int(np.sum(sizes > LEAST_ERROR)), int(_MOST_SHARE * len(errors)))
        if count:
            top = -np.sort(
                np.partition(-sizes, min(count + 3 * _BELOW, len(sizes) - 1))[: count + 3 * _BELOW + 1]
            )
            past = 0
            while past < count and (more := _before_a_gap(top[past:], count - past)):
                past += more
            wild |= sizes > top[past]
    return wild


def _before_a_gap(top: Array, most: int) -> int:
    """Count the sizes above the clearest gap, if there is one among the first ``most``.

    In a tail like Pareto's, the step in logarithms from the k-th largest size to the next, times k, is
    exponential with the same mean for all k (Rényi). A lighter tail only makes the higher steps smaller.
    """
    steps = -np.diff(np.log(np.maximum(top, 1))) * np.arange(1, len(top))
    sums, places = np.r_[0, steps.cumsum()], np.arange(1, most + 1)
    near, far = (np.minimum(places + each * _BELOW, len(steps)) for each in (1, 3))
    means = (sums[near] - sums[places]) / np.maximum(near - places, 1)
    # Many wild cells swell k, and so the steps just below them. Further down, they matter less.
    means = np.where(
        far - near > _BELOW, np.minimum(means, (sums[far] - sums[near]) / np.maximum(far - near, 1)), means
    )
    ratios = steps[:most] / np.maximum(means, 0.1)  # that of a Gaussian at three standard deviations
    return int(ratios.argmax()) + 1 if ratios.max() > _GAP else 0
