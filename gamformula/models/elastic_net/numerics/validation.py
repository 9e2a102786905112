"""Deal rows into folds, and estimate the prediction error along a path."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gamformula.families import Binomial, Family
from gamformula.linalg import Array
from gamformula.models.elastic_net.numerics.path import Net, Path
from gamformula.models.elastic_net.numerics.sample import Sample
from gamformula.parallel import threaded_map

_LOGIT_LIMIT = float(np.log(1 / 1e-5 - 1))  # as in cv.glmnet, no held-out probability counts as below 1e-5
_FEWEST_PER_FOLD = 3  # below this, the standard error comes from single rows rather than folds
_THREADED_ROWS = 2000  # with fewer rows the work is mostly Python's, and threads would only queue for it


@dataclass(frozen=True)
class Validation:
    """The mean held-out deviance at each λ, its standard error, and the two steps that they select."""

    error: Array
    se: Array
    folds: int
    converged: bool

    @property
    def best(self) -> int:
        return int(self.error.argmin())

    @property
    def simplest(self) -> int:
        """The first step within one standard error of the best."""
        return int((self.error <= self.error[self.best] + self.se[self.best]).argmax())


def deal_folds(keys: Iterable[Array], strata: Array, count: int, seed: int) -> Array:
    """Assign rows at random to folds of equal size, spreading each stratum evenly.

    The rows are first sorted by `keys`, so the folds depend on what the rows hold and not on their order.
    """
    size = len(strata)
    shuffled = _sorted_rows(keys, size)[np.random.default_rng(seed).permutation(size)]
    by_stratum = shuffled[np.argsort(strata[shuffled], kind="stable")]
    folds = np.empty(size, dtype=np.intp)
    folds[by_stratum] = np.arange(size) % count
    return folds


def _sorted_rows(keys: Iterable[Array], size: int) -> Array:
    """Sort by each key in turn, reading only as many as it takes to break the ties."""
    order, tied, runs = np.arange(size), np.arange(size), np.zeros(size, dtype=np.intp)
    for key in keys:
        values = key[order[tied]]
        shuffle = np.lexsort((values, runs))
        order[tied], values = order[tied[shuffle]], values[shuffle]
        runs = np.append(0, np.cumsum((np.diff(runs) != 0) | (np.diff(values) != 0)))
        still = np.bincount(runs)[runs] > 1
        tied, runs = tied[still], runs[still]
        if not len(tied):
            break
    return order


def cross_validate(net: Net, lams: Array, folds: Array, factors: Array) -> Validation:
    """Fit the path without each fold in turn, with that fold's row of penalty `factors`."""
    count, size = len(factors), len(folds)
    by_row = size < _FEWEST_PER_FOLD * count

    def held_out_losses(fold: int) -> tuple[Array, Array, bool]:
        path, test = net.fit_without(folds == fold, lams, factors[fold])
        deviances = _deviances(path, test, net.family)
        if by_row:
            weights, losses = test.response.weights, list(deviances)
        else:
            weights, losses = np.array([test.total]), [step.sum(keepdims=True) for step in deviances]
        return np.array(losses) / weights, weights, bool(path.converged.all())

    mapper = threaded_map if size >= _THREADED_ROWS and not net.from_products else map
    means, weights, converged = zip(*mapper(held_out_losses, range(count)), strict=True)
    losses, shares = np.hstack(means), np.concatenate(weights) / net.sample.total
    error = np.nan_to_num(losses @ shares, nan=np.inf, posinf=np.inf)
    se = np.sqrt((losses - error[:, None]) ** 2 @ shares / (len(shares) - 1))
    return Validation(error, se, count, all(converged))


def _deviances(path: Path, test: Sample, family: Family) -> Iterable[Array]:
    etas = test.predictors(path.free, path.penalised)
    if isinstance(family, Binomial):
        etas = np.clip(etas, -_LOGIT_LIMIT, _LOGIT_LIMIT)
    return (family.deviance(test.response, eta[:, None]) for eta in etas)
