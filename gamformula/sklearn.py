"""GAMs as scikit-learn estimators."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import pandas as pd

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import check_consistent_length, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as missing:
    raise ImportError(
        'gamformula.sklearn needs scikit-learn. Install it with: pip install "gamformula[sklearn]"'
    ) from missing

from gamformula.errors import DataError, FormulaError
from gamformula.formula.parse import parse_formula
from gamformula.formula.syntax import quote_name
from gamformula.formula.table import Table
from gamformula.formula.values import Numeric
from gamformula.linalg import Array
from gamformula.models.additive.gam import gam

_RESPONSE = ".response"
_LEARNED = ("gam_", "classes_", "_present", "n_features_in_", "feature_names_in_")
_FEWEST_FOR_SMOOTH = 5  # distinct values
_ROWS_PER_SMOOTH = 10  # about its number of coefficients


class _GAM(BaseEstimator):
    formula: str | None
    method: str
    select: bool
    gamma: float
    knots: Any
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
            used = slice(None) if weights is None or weights.ndim > 1 else weights > 0
            predictors = len(np.unique(y[used])) - 1 if family == "multinom" else 1
            formula = _default_formula(table[used], predictors)
        if "~" not in str(formula):
            formula = f"~ {formula}"
        if left := parse_formula(formula)[0]:
            raise left.error("the response is the `y` passed to fit, so start the formula with '~'")
        settings = {"method": self.method, "gamma": self.gamma, "knots": self.knots, "env": self.env}
        if family == "binomial":  # which vouches for the weights, as class weights are no counts
            settings["scale"] = 1.0
        data = table.assign(**{_RESPONSE: y})
        self.gam_ = gam(
            f"{_RESPONSE} {formula}", data, family, link=link, weights=weights, select=self.select, **settings
        )
        if missing := self.gam_._model.statistics.missing:
            raise DataError(
                f"{missing:,} rows of X or sample_weight have missing values (NaN). Impute them, or drop those rows."
            )

    def _predict(self, X: Any) -> Array:
        check_is_fitted(self)
        predictions = self.gam_.predict(self._table(X, reset=False)).to_numpy(copy=True)
        if count := int(np.isnan(predictions.reshape(len(predictions), -1)).any(axis=1).sum()):
            raise DataError(
                f"{count:,} rows of X have missing values (NaN), or lie outside the model's range"
            )
        return predictions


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
    family, link, method, select, gamma, knots, env
        As for `gamformula.gam`.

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
        env: Mapping[str, Any] | None = None,
    ) -> None:
        self.formula, self.family, self.link, self.method = formula, family, link, method
        self.select, self.gamma, self.knots, self.env = select, gamma, knots, env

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
    formula, method, select, gamma, knots, env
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
        env: Mapping[str, Any] | None = None,
    ) -> None:
        self.formula, self.link, self.method = formula, link, method
        self.select, self.gamma, self.knots, self.env = select, gamma, knots, env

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


def _target(y: Any, dtype: str | None) -> Array:
    if y is None:
        raise DataError("this estimator requires y to be passed, but the target y is None")
    return column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)
