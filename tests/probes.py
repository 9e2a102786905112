"""Two ways to look at a fit that the tests of reading columns share."""

import gamformula as gf


def column_of(term, data, **arguments):
    """The first column that a term adds to the model matrix."""
    return gf.lm(f"y ~ {term}", data, **arguments).predict(data, type="lpmatrix").iloc[:, 1]


def reloaded(fit, folder):
    """The fit as it comes back from a file."""
    fit.save(folder / "model.gam")
    return gf.load(folder / "model.gam")
