"""Other ways to fill a place × day × time array. Each returns its values for the hidden cells."""

import contextlib
import io
import warnings

import numpy as np


def _by_place(imputer, shown, hidden):
    """scikit-learn takes a table: a row for each moment, and a column for each place."""
    with warnings.catch_warnings(action="ignore"):
        return imputer.fit_transform(shown.reshape(len(shown), -1).T).T.reshape(shown.shape)[hidden]


def _neighbours(shown, hidden):
    from sklearn.impute import KNNImputer

    return _by_place(KNNImputer(), shown, hidden)


def _iterative(shown, hidden):
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    return _by_place(IterativeImputer(random_state=0), shown, hidden)


def _interpolation(shown, hidden):
    """Straight lines within a day, and the place's mean at that time for a day with no value."""
    import pandas as pd

    days = pd.DataFrame(shown.reshape(-1, shown.shape[2]).T).interpolate(limit_direction="both")
    lines = days.to_numpy().T.reshape(shown.shape)
    return np.where(np.isnan(lines), np.nanmean(lines, axis=1, keepdims=True), lines)[hidden]


def _smurff(shown, hidden):
    """Bayesian CP by Gibbs sampling, on standardized values and with the noise sampled."""
    import smurff

    def tensor(index, values):
        return smurff.SparseTensor((values, [np.array(each, dtype=np.int32) for each in index]), shown.shape)

    seen, mean, size = np.nonzero(np.isfinite(shown)), np.nanmean(shown), np.nanstd(shown)
    session = smurff.TrainSession(
        ["normal"] * 3, 30, num_threads=1, burnin=100, nsamples=100, seed=1, verbose=0
    )
    train, test = tensor(seen, (shown[seen] - mean) / size), tensor(hidden, np.ones(len(hidden[0])))
    session.addTrainAndTest(train, test, smurff.AdaptiveNoise(10, 1e4))
    filled = np.empty(shown.shape)
    with contextlib.redirect_stderr(io.StringIO()):  # its progress bar has no switch
        predictions = session.run()
    for each in predictions:
        filled[tuple(each.coords)] = mean + size * each.pred_avg
    return filled[hidden]


METHODS = {"SMURFF": _smurff, "KNN": _neighbours, "iterative": _iterative, "interpolation": _interpolation}
