"""The scikit-learn estimators."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_is_fitted
from support import close

import gamformula as gf
from gamformula.sklearn import GAMClassifier, GAMRegressor, neg_mean_deviance


def explained(estimator):
    if isinstance(estimator, GAMRegressor):
        return {
            "check_sample_weight_equivalence_on_dense_data": "As in R, Gaussian weights are precisions, not counts of "
            "rows: repeating a row adds evidence about the scale, and weighting it does not."
        }
    return {
        "check_sample_weight_equivalence_on_dense_data": "With more columns than rows, the default smooths share a "
        "penalty on standardised columns, and standardising counts rows, not weights."
    }


@pytest.mark.filterwarnings("ignore::gamformula.ModelWarning")
@parametrize_with_checks([GAMRegressor(), GAMClassifier()], expected_failed_checks=explained)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:.* is overdispersed")
def test_the_regressor_is_the_gam(data):
    features = data[["x", "z", "g"]]
    estimator = GAMRegressor("~ s(x) + z + g", family="poisson").fit(
        features, data["count"], sample_weight=data.w
    )
    close(estimator.predict(features), gf.gam("count ~ s(x) + z + g", data, "poisson", weights="w").fitted)


def test_the_default_smooths_each_continuous_column(data):
    features = data[["x", "yes", "g"]].assign(**{"a b": data.z, "same": 1})
    assert GAMRegressor().fit(features, data.y).gam_.formula.endswith("~ s(x) + yes + g + s(`a b`)")
    assert GAMRegressor().fit(data[["x", "z"]].to_numpy(), data.y).gam_.formula.endswith("~ s(x0) + s(x1)")


def test_the_classifier_keeps_its_labels(data):
    labels = np.where(data.yes, "high", "low")
    estimator = GAMClassifier("~ s(x)").fit(data[["x"]], labels)
    assert list(estimator.classes_) == ["high", "low"]
    close(estimator.predict_proba(data[["x"]])[:, 0], gf.gam("yes ~ s(x)", data, "binomial").fitted, 1e-5)
    three = GAMClassifier().fit(data[["x", "z"]], np.digitize(data.y, [0, 1]) * 10)
    assert set(three.predict(data[["x", "z"]])) == {0, 10, 20}
    assert three.score(data[["x", "z"]], np.digitize(data.y, [0, 1]) * 10) > 0.55


def test_pipelines_searches_and_scores(data):
    scaler = make_column_transformer(
        (StandardScaler(), ["x", "z"]), remainder="passthrough", verbose_feature_names_out=False
    )
    pipeline, features = (
        make_pipeline(scaler.set_output(transform="pandas"), GAMRegressor()),
        data[["x", "z", "g"]],
    )
    search = GridSearchCV(
        pipeline, {"gamregressor__formula": ["~ x + z + g", "~ s(x) + s(z) + g"]}, cv=3
    ).fit(features, data.y)
    assert search.best_params_ == {"gamregressor__formula": "~ s(x) + s(z) + g"}


def test_the_classifier_beats_a_linear_one_on_a_curved_boundary(rng):
    features = rng.uniform(-1, 1, (300, 2))
    labels = 4 * features[:, 0] ** 2 + features[:, 1] + rng.logistic(0, 0.5, 300) > 1.3
    smooth, linear = (
        cross_val_score(model, features, labels, scoring="roc_auc", cv=3).mean()
        for model in (GAMClassifier(), LogisticRegression())
    )
    assert smooth > linear + 0.1


@pytest.mark.parametrize("cuts", [[0], [0, 1]])
def test_the_classifiers_weights_are_counts_of_rows(data, rng, cuts):
    features, labels, counts = (
        data[["x"]].to_numpy(),
        np.digitize(data.y, cuts),
        rng.integers(0, 4, len(data)),
    )
    weighted = GAMClassifier().fit(features, labels, sample_weight=counts)
    repeated = GAMClassifier().fit(features.repeat(counts, axis=0), labels.repeat(counts))
    close(weighted.predict_proba(features), repeated.predict_proba(features), 1e-3)


def test_with_few_rows_the_default_shares_one_penalty_whatever_the_units(rng):
    features = rng.normal(size=(40, 6))
    y, units = 2 * features[:, 0] + rng.normal(0, 0.5, 40), 10.0 ** np.arange(6)
    estimator = GAMRegressor().fit(features, y)
    assert len(estimator.gam_.sp) == 1
    assert estimator.score(features, y) > 0.8
    close(
        GAMRegressor().fit(features * units, y).predict(features * units), estimator.predict(features), 1e-4
    )


def test_a_response_in_the_formula_and_missing_values_are_refused(data):
    with pytest.raises(gf.FormulaError, match="start the formula with '~'"):
        GAMRegressor("y ~ s(x)").fit(data, data.y)
    with pytest.raises(gf.DataError, match="1 rows of X or sample_weight have missing"):
        GAMRegressor().fit(data[["x"]].mask(data[["x"]] == data.x[0]), data.y)
    with pytest.raises(gf.DataError, match="have missing"), pytest.warns(gf.ModelWarning):
        GAMRegressor().fit(data[["x"]].assign(flag=np.where(data.yes, 1, np.nan)), data.y)


@pytest.mark.parametrize("kind", [GAMRegressor, GAMClassifier])
@pytest.mark.parametrize("fitted_before", [False, True])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda features, y: (features.rename(columns={"x": "other"}), y),
        lambda features, y: (features.mask(features > 0.9), y),  # refused only after the model is fitted
        lambda features, y: (features, y[1:]),
        lambda features, y: (features, None),
    ],
)
def test_a_failed_fit_leaves_the_estimator_unfitted(data, kind, fitted_before, spoil):
    estimator, features = kind("~ s(x)"), data[["x"]]
    if fitted_before:
        estimator.fit(features, data.yes)
    with pytest.raises(ValueError):
        estimator.fit(*spoil(features, data.yes))
    assert vars(estimator) == vars(kind("~ s(x)"))
    with pytest.raises(NotFittedError):
        estimator.predict(features)
    check_is_fitted(estimator.fit(features, data.yes))


def test_extras_are_loaded_only_on_use_and_say_how_to_install_them():
    script = """
import sys
import gamformula as gf
fit = gf.gam("y ~ s(age)", gf.datasets.example(200))
str(fit.summary())
assert not {"matplotlib", "sklearn", "dask", "joblib", "formulaic", "scipy.optimize"} & set(sys.modules)
sys.modules.update(matplotlib=None, sklearn=None)
for use in (fit.plot, lambda: __import__("gamformula.sklearn")):
    try:
        use()
    except ImportError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert '"gamformula[plot]"' in done.stdout
    assert '"gamformula[sklearn]"' in done.stdout


def test_correlation_clusters_and_bar_terms_reach_the_fit(data):
    X = data[["x", "site"]].assign(t=data.index)
    for formula, options in [
        ("~ s(x) + (1 | site)", {"correlation": "corCAR1(form = ~ t | site)"}),
        ("~ s(x)", {"vcov": "~site"}),
    ]:
        direct = gf.gam(f"y {formula}", X.assign(y=data.y), **options)
        estimator = clone(GAMRegressor(formula, **options)).fit(X, data.y)
        close(estimator.gam_.cov(), direct.cov())
        close(estimator.predict(X), direct.fitted)
        with pytest.raises(gf.FormulaError, match="give a `formula`"):
            GAMRegressor(**options).fit(X, data.y)
    assert GAMClassifier("~ x", vcov="~site").fit(X, data.yes).gam_._model.statistics.vcov == "~site"
    with pytest.raises(gf.FormulaError, match="no lags"):
        GAMRegressor("~ dl(x)").fit(X, data.y)


@pytest.mark.filterwarnings("ignore:.* is overdispersed")
@pytest.mark.parametrize(
    ("estimator", "target", "theirs", "factor"),
    [
        (GAMRegressor(family="poisson"), "count", "neg_mean_poisson_deviance", 1),
        (make_pipeline(StandardScaler(), GAMRegressor()), "y", "neg_mean_squared_error", 1),
        (GAMClassifier(), "h", "neg_log_loss", 2),
        (
            GridSearchCV(GAMClassifier("~ x"), {"gamma": [1]}, cv=2, scoring=neg_mean_deviance),
            "g",
            "neg_log_loss",
            2,
        ),
    ],
)
def test_the_deviance_as_a_scorer(estimator, target, theirs, factor, data):
    X, y = data[["x"]], data[target]
    scores = cross_validate(estimator, X, y, cv=2, scoring={"ours": neg_mean_deviance, "theirs": theirs})
    close(scores["test_ours"], factor * scores["test_theirs"])
    fitted = clone(estimator).fit(X, y)
    close(
        neg_mean_deviance(fitted, X, y, data.w),
        factor * get_scorer(theirs)(fitted, X, y, sample_weight=data.w),
    )
