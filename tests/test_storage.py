from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import tcbook
from tcbook.simulate import Design
from tests.benchmarks.noise import correlated_noise, growing_data
from tests.benchmarks.problems import hide

FIXTURES = Path(__file__).parent / "fixtures"


def labelled_fit():
    """A weighted fit with labels, an empty slice and a rank curve."""
    values = Design((14, 10, 8), 2, 1.0, noise_spread=0.6).draw(0).observations.values.reshape(14, 10, 8)
    labels = {
        "day": pd.date_range("2020-01-01", periods=14),
        "site": list("abcdefghij"),
        "nm": np.arange(8) / 2,
    }
    data = xr.DataArray(values, labels, name="signal", attrs={"units": "mV"})
    return tcbook.complete(data.where(data.site != "c"))


def averaged_fit():
    """Smooth counts of no low rank, with lost fibres, and dates that are out of order and skip a day."""
    rng, (site, day, hour) = np.random.default_rng(0), np.indices((5, 22, 10))
    counts = rng.poisson(100 * np.exp(np.sin(hour * (0.3 + site / 9) + day / 6))).astype(float)
    counts[rng.random((5, 22)) < 0.2], counts[rng.random(counts.shape) < 0.2], counts[:, 9] = [np.nan] * 3
    labels = {"site": list("abcde"), "day": pd.date_range("2020-01-01", periods=22), "hour": np.arange(10)}
    return tcbook.complete(xr.DataArray(counts, labels).drop_isel(day=4).roll(day=3, roll_coords=True))


def noisy_fit():
    """Counts with lasting disturbances, a wild cell and a ceiling."""
    rng = np.random.default_rng(0)
    means = np.einsum("ir,jr,kr->ijk", *(rng.gamma(2, 1.5, (size, 2)) for size in (12, 10, 16)))
    data = means + np.sqrt(means) * correlated_noise(0.8, means.shape, rng)
    data[rng.random(data.shape) < 0.3], data[1, 2, 3] = np.nan, -999
    return tcbook.complete(data, censored=(None, 150))


def weighted_fit():
    rng = np.random.default_rng(0)
    truth, deviations = Design((9, 8, 7), 2, 1).draw(0).entries(), rng.lognormal(-2, 1, (9, 1, 7))
    return tcbook.complete(hide(rng.normal(truth, deviations), 0.3, rng)[0], noise=deviations)


def pooled_fit():
    return tcbook.complete(
        growing_data("Poisson", 1, "exponential", (12, 10, 8), np.random.default_rng(0))[2]
    )


def matrix_fit():
    """Months of a climate calendar by sites, whose loadings alone are non-negative."""
    values = Design((24, 10), 2, 1.0, factors="sparse").draw(0).observations.values.reshape(24, 10)
    months = xr.date_range("2001", periods=24, freq="MS", calendar="360_day", use_cftime=True)
    values = hide(values - values.mean(axis=0), 0.2, np.random.default_rng(0))[0]
    return tcbook.complete(
        xr.DataArray(values, {"month": months, "site": list("abcdefghij")}), 2, nonnegative="site"
    )


def answers(fit):
    estimates = [fit.entries(), fit.weights(), *map(fit.factor, range(fit.observations.order))]
    ends = [end for estimate in estimates for end in estimate.confidence_interval()]
    return [*(estimate.value for estimate in estimates), *ends, *fit.prediction_interval(), fit.impute()]


@pytest.mark.parametrize(
    "make",
    [
        labelled_fit,
        lambda: tcbook.complete(Design((9, 6, 9), 2, 0.8, symmetric=(0, 2)).draw().observations, 4),
        lambda: tcbook.complete(
            Design((9, 8, 7), 2, 0.8, factors="sparse").draw().observations, 2, nonnegative=True
        ),
        lambda: tcbook.complete(Design((9, 8, 7), 2, 0.8).draw().observations, 2, ridge=0),
        matrix_fit,
        averaged_fit,
        noisy_fit,
        weighted_fit,
        pooled_fit,
        lambda: tcbook.complete(Design((9, 8, 7), 0, 0.8).draw().observations),
    ],
)
def test_a_saved_fit_gives_the_same_answers(make, tmp_path):
    fit = make()
    fit.save(tmp_path / "fit")
    assert [path.name for path in tmp_path.iterdir()] == ["fit"]
    loaded = tcbook.load(tmp_path / "fit")
    for ours, theirs in zip(answers(loaded), answers(fit), strict=True):
        assert_array_equal(ours, theirs)
        assert not isinstance(theirs, xr.DataArray) or ours.identical(theirs)
    assert loaded.summary() == fit.summary()
    assert_array_equal(loaded.rank_curve, fit.rank_curve)
    assert_array_equal(loaded.outliers().index, fit.outliers().index)


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_of_each_format_opens_whole(version):
    fit = tcbook.load(FIXTURES / f"format-{version}.npz")
    found, saved = answers(fit), list(np.load(FIXTURES / f"format-{version}-answers.npz").values())
    for ours, theirs in zip([*found[:5], found[-1]], [*saved[:5], saved[-1]], strict=True):
        assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12)
    # Intervals may improve from release to release, but not by much on so plain a problem.
    for start in range(5, len(found) - 1, 2):
        ours, theirs = (np.subtract(ends[start + 1], ends[start]) for ends in (found, saved))
        assert_allclose(ours, theirs, rtol=0.15)
    assert fit.impute().attrs == {"units": "mV"}
    assert fit.factor("day").value.day[1] == np.datetime64("2020-01-02")
    assert fit.rank_curve.rank[0] == 0
    assert fit.summary().facts["weights"] != "equal"


def test_a_saved_average_opens_with_its_values():
    fit, saved = (
        tcbook.load(FIXTURES / "format-2-average.npz"),
        np.load(FIXTURES / "format-2-average-answers.npz"),
    )
    assert_allclose(fit.impute(), saved["impute"], rtol=1e-9)
    assert_allclose(fit.entries().value, saved["entries"], rtol=1e-9)
    assert fit.summary().facts["ordered modes"].endswith("day, hour")
    assert np.isfinite(fit.prediction_interval().high).all()


@pytest.mark.parametrize(("name", "fact"), [("format-3", "censored"), ("format-3-known", "weights")])
def test_saved_noise_opens_with_its_values(name, fact):
    fit, saved = tcbook.load(FIXTURES / f"{name}.npz"), np.load(FIXTURES / f"{name}-answers.npz")
    assert_allclose(fit.impute(), saved["impute"], rtol=1e-9)
    assert_allclose(fit.entries().value, saved["entries"], rtol=1e-9)
    assert_array_equal(fit.outliers().index, saved["outliers"])
    assert "given" in fit.summary().facts[fact] or "at the high one" in fit.summary().facts[fact]


def test_a_saved_pooled_fit_opens_with_its_values():
    fit, saved = tcbook.load(FIXTURES / "format-4.npz"), np.load(FIXTURES / "format-4-answers.npz")
    assert_allclose(fit.impute(), saved["impute"], rtol=1e-9)
    assert_allclose(fit.entries().value, saved["entries"], rtol=1e-9)
    assert "positive" in fit.summary().facts["predictions"]


def test_a_saved_matrix_opens_with_its_values_and_bounds():
    fit, saved = tcbook.load(FIXTURES / "format-5.npz"), np.load(FIXTURES / "format-5-answers.npz")
    assert_allclose(fit.impute(), saved["impute"], rtol=1e-9)
    assert_allclose(fit.factor("site").value, saved["factor"], rtol=1e-9)
    assert fit.factor("site").confidence_interval().low.min() == 0
    assert fit.factor("month").confidence_interval().low.min() < 0
    assert str(fit.impute().indexes["month"][1]) == "2001-02-01 00:00:00"


def test_arrow_labels_and_bounds_of_format_4_open():
    fit = tcbook.load(FIXTURES / "format-4-arrow.npz")
    assert [list(map(str, index)) for index in fit.observations.labels.indexes[:2]] == [
        ["a", "b", "c"],
        ["0.25", "1.50"],
    ]
    assert fit.summary().facts["ridge"].endswith("with non-negative factors")


@pytest.mark.parametrize("key", ["member_0", "average_levels", "order_1"])
def test_an_average_that_does_not_match_its_data_is_refused(tmp_path, key):
    arrays = dict(np.load(FIXTURES / "format-2-average.npz"))
    np.savez(tmp_path / "fit.npz", **arrays | {key: arrays[key][:-1]})
    with pytest.raises(ValueError, match="damaged"):
        tcbook.load(tmp_path / "fit.npz")


def test_replicates_saved_in_format_1_keep_their_fit(tmp_path):
    saved, fit = (
        np.load(FIXTURES / "format-1-replicates.npz"),
        tcbook.load(FIXTURES / "format-1-replicates.npz"),
    )
    scale = np.sqrt(np.mean(saved["values"] ** 2))
    cells = scale * np.einsum("ir,jr,kr->ijk", *(saved[f"factor_{mode}"] for mode in range(3)))
    assert_allclose(fit.entries().value, cells)
    assert_allclose(fit.residuals().raw, saved["values"] - cells[*saved["index"].T], atol=1e-12)
    assert fit.summary().facts["weights"] != "equal"
    fit.save(tmp_path / "fit")
    assert_array_equal(tcbook.load(tmp_path / "fit").entries().standard_error, fit.entries().standard_error)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_is_refused(tmp_path, share):
    whole = (FIXTURES / "format-1.npz").read_bytes()
    (tmp_path / "fit").write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(ValueError, match="cut short"):
        tcbook.load(tmp_path / "fit")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tcbook_format": 99}, "Upgrade tcbook"),
        ({"factor_0": np.ones((3, 2))}, "damaged"),
        ({"values": np.array([{}], dtype=object)}, "damaged"),
    ],
)
def test_a_newer_or_altered_file_is_refused(tmp_path, change, message):
    np.savez(tmp_path / "fit.npz", **dict(np.load(FIXTURES / "format-1.npz")) | change)
    with pytest.raises(ValueError, match=message):
        tcbook.load(tmp_path / "fit.npz")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(file, **_):
        file.write(b"half")
        raise OSError("disk full")

    fit = tcbook.load(FIXTURES / "format-1.npz")
    (tmp_path / "fit").write_bytes(b"old")
    monkeypatch.setattr(np, "savez", disk_full)
    with pytest.raises(OSError, match="disk full"):
        fit.save(tmp_path / "fit")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("mode", [0o600, 0o640])
def test_saving_over_a_file_keeps_who_may_read_it(tmp_path, mode):
    (path := tmp_path / "fit").touch()
    path.chmod(mode)
    before = path.stat()
    tcbook.load(FIXTURES / "format-1.npz").save(path)
    assert (path.stat().st_mode, path.stat().st_gid) == (before.st_mode, before.st_gid)
    assert tcbook.load(path).rank == 2


def test_a_read_only_file_is_not_replaced(tmp_path):
    (path := tmp_path / "fit").write_bytes(b"old")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        tcbook.load(FIXTURES / "format-1.npz").save(path)
    assert path.read_bytes() == b"old"
