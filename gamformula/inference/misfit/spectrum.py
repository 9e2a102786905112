"""Tell a curve that a basis missed from correlated noise. Both make neighbouring residuals alike.

They differ in their spectra. A curve adds power up to some frequency, or about one, and leaves the rest flat.
The power of autoregressive noise goes on falling to the highest frequency. Each story has a family of spectra S,
and is judged by its best member, on Whittle's likelihood of the squared cosine coefficients P:

    cost = Σ (log S + P / S) + a charge for each parameter.
"""

from typing import NamedTuple

import numpy as np
import scipy

from gamformula.inference.misfit.serial import Series
from gamformula.linalg import Array

_CORRELATIONS = 1 - np.geomspace(0.9, 0.002, 28)
_NUGGETS = (0.1, 0.25, 0.4, 0.55, 0.7, 0.8, 0.86, 0.91)  # the white share of the variance
# Noise with a nugget is for all purposes a curve, unless it has this correlation and fades this often in the series.
_LEAST_CORRELATION, _FEWEST_RANGES = 0.07, 20
_HEIGHTS = np.geomspace(0.5, 1e5, 18)  # of a curve's power, over the noise's
_BAND_GROWTH = 1.15
_HIGHEST_CURVE = 1 / 3  # of all frequencies: six rows to a cycle
_LOCAL_KURTOSIS = 6.0  # a pattern above this is a jump or a spike, as stationary noise is not

_BAND_CHARGE = 7.0
_FIRST_ORDER_CHARGE, _SECOND_ORDER_CHARGE, _CURVE_CHARGE = 3.0, 9.0, 6.0
_MIXTURE_CHARGE = 18.0  # for a curve as well as correlated noise
_TIME_CREDIT = 7.0  # noise is the likelier story along what looks like time


class _Bands(NamedTuple):
    """Runs of frequencies: how many each has, their middle in radians a row, and their mean power."""

    counts: Array
    frequencies: Array
    power: Array
    fitted: Array  # marks those that the basis can follow, and so may have emptied


def curve_reach(series: Series, size: int, is_time: bool) -> float:
    """Return how many half cycles a curve that a basis of some size missed may have; zero if noise explains all.

    In white noise the answer is infinite, since higher frequencies then hold nothing to mistake for the curve.
    """
    coefficients = scipy.fft.dct(series.values - series.values.mean(), norm="ortho")
    bands = _bands(coefficients, size)
    if np.count_nonzero(~bands.fitted) < 3 or not (bands.power > 0).all():
        return 0.0
    spectra, charges = _noise_spectra(bands, nuggets=peakedness(series) <= _LOCAL_KURTOSIS)
    is_coloured = charges > 0
    charges = charges - _TIME_CREDIT * (is_time & is_coloured)

    noise = _costs(bands, spectra, ~bands.fitted).sum(axis=1) + charges
    broad = _costs(bands, _curve_spectra(bands), ~bands.fitted).sum(axis=1) + _CURVE_CHARGE
    peaked, peaks = _with_peaks(bands, spectra)
    peaked += charges + _MIXTURE_CHARGE * is_coloured
    best = peaked.argmin()
    if noise.min() <= min(broad.min(), peaked[best]):
        return 0.0
    if broad.min() < peaked[best] or not (is_time and is_coloured[best]):
        return np.inf
    return float(bands.counts.cumsum()[peaks[best]].max())


def _bands(coefficients: Array, size: int) -> _Bands:
    count = len(coefficients)
    edges = [1]
    while edges[-1] < count:
        width = min((_BAND_GROWTH - 1) * edges[-1], count / 30)
        edges.append(min(edges[-1] + max(round(width), 2), count))
    starts, counts = np.array(edges[:-1]), np.diff(edges)
    power = np.add.reduceat(coefficients**2, starts) / counts
    return _Bands(counts, np.pi * (starts + (counts - 1) / 2) / count, power, starts < size)


def peakedness(series: Series) -> float:
    """Return the kurtosis of the lowest eighth of a series' frequencies. Stationary noise has about 3."""
    coefficients = scipy.fft.dct(series.values - series.values.mean())
    slow = scipy.fft.idct(coefficients[: len(coefficients) // 8 + 2], n=len(coefficients))
    return float(np.mean(slow**4) / np.mean(slow**2) ** 2)


def _noise_spectra(bands: _Bands, nuggets: bool) -> tuple[Array, Array]:
    """Return the spectra of white noise, of AR(1) noise and of some of second order, with their charges."""
    cosines = np.cos(bands.frequencies)

    def autoregression(rho: Array | float) -> Array:
        return (1 - rho**2) / (1 + rho**2 - 2 * rho * cosines)

    first = autoregression(_CORRELATIONS[:, None])
    second = [first * autoregression(rho) for rho in (0.25, 0.5, 0.7, 0.85)]
    second += [first / autoregression(-theta) for theta in (0.4, 0.8)]  # moving averages
    is_brief = (1 - _CORRELATIONS) * bands.counts.sum() > _FEWEST_RANGES
    for nugget in _NUGGETS if nuggets else ():
        is_noise = is_brief & ((1 - nugget) * _CORRELATIONS > _LEAST_CORRELATION)
        second.append((1 - nugget) * first[is_noise] + nugget)
    kinds = [np.ones((1, len(cosines))), first, np.vstack(second)]
    charges = np.repeat([0.0, _FIRST_ORDER_CHARGE, _SECOND_ORDER_CHARGE], [len(kind) for kind in kinds])
    return np.vstack(kinds), charges


def _curve_spectra(bands: _Bands) -> Array:
    """Return the spectra of white noise plus a curve whose power ends at some frequency."""
    ends = bands.frequencies[bands.frequencies < 0.6 * np.pi * _HIGHEST_CURVE]
    curves = 1 / (1 + (bands.frequencies / np.append(ends, bands.frequencies[0])[:, None]) ** 6)
    return (1 + _HEIGHTS[:, None, None] * curves).reshape(-1, len(bands.counts))


def _costs(bands: _Bands, spectra: Array, scaled_to: Array) -> Array:
    """Return the cost of each band under each spectrum, once that is scaled to fit some of the bands."""
    counts = bands.counts * scaled_to
    spectra = spectra * ((bands.power / spectra) @ counts / counts.sum())[:, None]
    spectra = np.where(bands.fitted, np.minimum(spectra, bands.power), spectra)
    return bands.counts * (np.log(spectra) + bands.power / spectra)


def _with_peaks(bands: _Bands, spectra: Array) -> tuple[Array, Array]:
    """Return the cost of each spectrum if any lower band may rise above it at a charge, and mark those that do."""
    is_low = bands.frequencies < np.pi * _HIGHEST_CURVE
    costs = _costs(bands, spectra, ~is_low)
    own = bands.counts * (np.log(bands.power) + 1) + _BAND_CHARGE
    counts = bands.counts * ~is_low
    rises = is_low & (bands.power > spectra * ((bands.power / spectra) @ counts / counts.sum())[:, None])
    peaks = rises & (own < costs)
    return np.where(peaks.any(axis=1), np.where(peaks, own, costs).sum(axis=1), np.inf), peaks
