"""GAMs as scikit-learn estimators."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import pandas as pd

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.pipeline import Pipeline
    from sklearn.utils import check_consistent_length, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as missing:
    raise ImportError(
        'gamformula.sklearn needs scikit-learn. Install it with: pip install "gamformula[sklearn]"'
    ) from missing

from gamformula.errors import DataError, FormulaError
from gamformula.formula.correlation import read_correlation
from gamformula.formula.parse import parse_formula
from gamformula.formula.syntax import Call, quote_name
from gamformula.formula.table import Table
from gamformula.formula.values import Numeric
from gamformula.linalg import Array
from gamformula.models.additive.gam import gam

_RESPONSE = ".response"
_LEARNED = ("gam_", "classes_", "_present", "n_features_in_", "feature_names_in_")
_PASSED_ON = ("method", "select", "gamma", "knots", "correlation", "vcov", "env")
_FEWEST_FOR_SMOOTH = 5  # distinct values
_ROWS_PER_SMOOTH = 10  # about its number of coefficients


class _GAM(BaseEstimator):
    formula: str | None
    method: str
    select: bool
    gamma: float
    knots: Any
    correlation: str | None
    vcov: str | None
    env: Mapping[str, Any] | None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "gam_")

    @contextmanager
    def _unfitted_on_failure(self) -> Iterator[None]:
        """Forget all that was learned if a fit fails, lest an earlier model answer for the new columns or classes."""
        try:
            yield
        except BaseException:
            for name in _LEARNED:
                self.__dict__.pop(name, None)
            raise

    def _table(self, X: Any, reset: bool) -> pd.DataFrame:
        """Check the features, keeping a table's text and dates. The columns of an array are x0, x1, ..."""
        if hasattr(X, "columns"):
            validate_data(self, X, skip_check_array=True, reset=reset)
            table = Table(X).to_pandas()
        else:
            table = pd.DataFrame(validate_data(self, X, reset=reset, ensure_min_samples=1 + reset))
        names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(self.n_features_in_)])
        return table.set_axis(names, axis=1)

    def _fit(self, table: pd.DataFrame, y: Array, sample_weight: Any, family: Any, link: str | None) -> None:
        check_consistent_length(table, y, sample_weight)
        weights = None if sample_weight is None else np.asarray(sample_weight)
        formula = self.formula
        if formula is None:
            self._check_names_no_column()
            used = slice(None) if weights is None or weights.ndim > 1 else weights > 0
            predictors = len(np.unique(y[used])) - 1 if family == "multinom" else 1
            formula = _default_formula(table[used], predictors)
        if "~" not in str(formula):
            formula = f"~ {formula}"
        _check_formula(formula)
        settings = {name: getattr(self, name) for name in _PASSED_ON}
        if family == "binomial":  # which vouches for the weights, as class weights are no counts
            settings["scale"] = 1.0
        data = table.assign(**{_RESPONSE: y})
        self.gam_ = gam(f"{_RESPONSE} {formula}", data, family, link=link, weights=weights, **settings)
        if missing := self.gam_._model.statistics.missing:
            raise DataError(
                f"{missing:,} rows of X or sample_weight have missing values (NaN). Impute them, or drop those rows."
            )

    def _check_names_no_column(self) -> None:
        """Refuse a default formula that would make terms of the errors' times, groups or clusters."""
        structure = self.correlation and read_correlation(self.correlation, self.env or {})
        if (structure and structure.nodes) or "~" in str(self.vcov):
            raise FormulaError(
                "`correlation` or `vcov` names columns of X, so give a `formula` that says which are predictors"
            )

    def _response(self, y: Array) -> Array:
        """Return the target as the fitted model knows it."""
        return _target(y, "numeric")

    def _predict(self, X: Any) -> Array:
        check_is_fitted(self)
        predictions = self.gam_.predict(self._table(X, reset=False)).to_numpy(copy=True)
        if count := int(np.isnan(predictions.reshape(len(predictions), -1)).any(axis=1).sum()):
            raise DataError(
                f"{count:,} rows of X have missing values (NaN), or lie outside the model's range"
            )
        return predictions


def _check_formula(formula: str) -> None:
    left, right = parse_formula(formula)
    if left:
        raise left.error("the response is the `y` passed to fit, so start the formula with '~'")
    for node in right.walk():
        if isinstance(node, Call) and node.function.name == "dl":
            raise node.error(
                "scikit-learn takes rows one by one, so they have no lags. Use gf.gam, or put the lags in columns."
            )


def _default_formula(table: pd.DataFrame, predictors: int) -> str:
    """Smooth each continuous column, in each of some linear predictors."""
    columns, continuous = Table(table), {}
    for name in columns.names:
        column = columns.column(name)
        values = column.values if isinstance(column, Numeric) else column.codes
        distinct = len(np.unique(values[~column.missing]))
        if distinct + column.missing.any() > 1:  # one value and gaps is no constant, and must be refused
            continuous[quote_name(name)] = isinstance(column, Numeric) and distinct >= _FEWEST_FOR_SMOOTH
    # Few rows cannot settle a smoothness for each column, and free straight lines would separate the classes.
    cramped = len(table) <= _ROWS_PER_SMOOTH * predictors * sum(continuous.values())
    smooth = f's(scale({{}}), bs="cs", k={_FEWEST_FOR_SMOOTH}, id=1)' if cramped else "s({})"
    terms = [smooth.format(name) if is_smooth else name for name, is_smooth in continuous.items()]
    return "~ " + (" + ".join(terms) or "1")


class GAMRegressor(RegressorMixin, _GAM):
    """A generalized additive model for a numeric response.

    Parameters
    ----------
    formula : str, optional
        The right side only, such as ``"~ s(a) + b"``. The columns of an array are named x0, x1, ... By
        default each numeric column of five or more values gets a smooth, and any other a plain term.
        With at most ten rows per smooth, the smooths are small and share one shrinkage penalty.
    family, link, method, select, gamma, knots, correlation, vcov, env
        As for `gamformula.gam`. Any times, groups or clusters are columns of X, and need a `formula`.

    Attributes
    ----------
    gam_ : Fit
        The fitted model, for its summary, plots and intervals.
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        family: Any = "gaussian",
        link: str | None = None,
        method: str = "REML",
        select: bool = False,
        gamma: float = 1.0,
        knots: Any = None,
        correlation: str | None = None,
        vcov: str | None = None,
        env: Mapping[str, Any] | None = None,
    ) -> None:
        self.formula, self.family, self.link, self.method = formula, family, link, method
        self.select, self.gamma, self.knots, self.env = select, gamma, knots, env
        self.correlation, self.vcov = correlation, vcov

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : DataFrame or array of shape (n, features)
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
            Prior weights.

        Returns
        -------
        self
        """
        with self._unfitted_on_failure():
            table = self._table(X, reset=True)
            self._fit(table, _target(y, "numeric"), sample_weight, self.family, self.link)
        return self

    def predict(self, X: Any) -> Array:
        """Return the predicted mean of each row."""
        predictions = self._predict(X)
        if predictions.ndim > 1:
            raise FormulaError("this family predicts several quantities; use gam_.predict")
        return predictions


class GAMClassifier(ClassifierMixin, _GAM):
    """A logistic generalized additive model; multinomial if there are more than two classes.

    Parameters
    ----------
    formula, method, select, gamma, knots, correlation, vcov, env
        As for `GAMRegressor`.
    link : str, optional
        For two classes: "logit" (the default), "probit", "cloglog" or "cauchit".

    Attributes
    ----------
    classes_ : ndarray
    gam_ : Fit
        The fitted model. Its response is each row's position in `classes_`.
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        link: str | None = None,
        method: str = "REML",
        select: bool = False,
        gamma: float = 1.0,
        knots: Any = None,
        correlation: str | None = None,
        vcov: str | None = None,
        env: Mapping[str, Any] | None = None,
    ) -> None:
        self.formula, self.link, self.method = formula, link, method
        self.select, self.gamma, self.knots, self.env = select, gamma, knots, env
        self.correlation, self.vcov = correlation, vcov

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : DataFrame or array of shape (n, features)
        y : array of shape (n,)
            Class labels.
        sample_weight : array of shape (n,), optional
            How many times each row counts.

        Returns
        -------
        self
        """
        with self._unfitted_on_failure():
            self._fit_classes(self._table(X, reset=True), _target(y, None), sample_weight)
        return self

    def _fit_classes(self, table: pd.DataFrame, y: Array, sample_weight: Any) -> None:
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        check_consistent_length(y, sample_weight)
        weighted = sample_weight is not None and np.ndim(np.asarray(sample_weight)) == 1
        self._present = np.unique(codes[np.asarray(sample_weight) > 0] if weighted else codes)
        if len(self._present) == 1:
            raise DataError(f"y has only one class with any weight, {self.classes_[self._present[0]]!r}")
        if len(self._present) > 2:
            self._fit(table, codes, sample_weight, "multinom", self.link)
        else:
            self._fit(table, codes == self._present.max(initial=0), sample_weight, "binomial", self.link)

    def _response(self, y: Array) -> Array:
        labels = self.classes_[self._present]
        places = pd.Index(labels).get_indexer(y := _target(y, None))
        if (places < 0).any():
            raise DataError(f"y has the class {y[places.argmin()]!r}, which the fit never saw")
        return self._present[places] if len(labels) > 2 else places

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probability of each of `classes_`."""
        found = self._predict(X)
        probabilities = np.zeros((len(found), len(self.classes_)))
        probabilities[:, self._present] = found if found.ndim > 1 else np.column_stack([1 - found, found])
        return probabilities

    def predict(self, X: Any) -> Array:
        """Return each row's most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


def neg_mean_deviance(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Score an estimator by its family's deviance. Pass this as ``scoring=`` to a search or a cross-validation.

    Parameters
    ----------
    estimator : GAMRegressor or GAMClassifier
        Fitted. It may be the last step of a pipeline, or the best estimator of a search.
    X, y, sample_weight
        As for `fit`.

    Returns
    -------
    float
        Minus the deviance for each unit of weight, so that higher is better.
    """
    if hasattr(estimator, "best_estimator_"):
        return neg_mean_deviance(estimator.best_estimator_, X, y, sample_weight)
    if isinstance(estimator, Pipeline):
        transformed = estimator[:-1].transform(X) if len(estimator) > 1 else X
        return neg_mean_deviance(estimator[-1], transformed, y, sample_weight)
    if not isinstance(estimator, _GAM):
        raise FormulaError(
            f"neg_mean_deviance scores a GAMRegressor or GAMClassifier, not {type(estimator).__name__}"
        )
    check_is_fitted(estimator)
    check_consistent_length(X, y, sample_weight)
    table = estimator._table(X, reset=False).assign(**{_RESPONSE: estimator._response(y)})
    weights = np.ones(len(table)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    scores = estimator.gam_.evaluate(table, weights=weights)
    if missing := np.count_nonzero(weights) - int(scores["nobs"]):
        raise DataError(f"{missing:,} rows of X have missing values (NaN), or lie outside the model's range")
    return float(-scores["deviance"] / weights.sum())


def _target(y: Any, dtype: str | None) -> Array:
    if y is None:
        raise DataError("this estimator requires y to be passed, but the target y is None")
    return column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)
