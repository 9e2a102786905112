"""What mgcv has and we lack is refused by name, with the nearest thing."""

import pytest

import gamformula as gf


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"subset": [True]}, "does not support `subset`. Filter"),
        ({"paraPen": {}}, 'does not support `paraPen`.*bs="re"'),
        ({"discrete": True}, "does not support `discrete`. Leave it out"),
        ({"AR.start": "first"}, "spelled `ar_start`"),
        ({"weight": "w"}, "Did you mean 'weights'"),
        ({"method": "P-REML"}, 'not supported. The nearest is "REML"'),
        ({"family": "gumbls()"}, 'not supported. The nearest is "gevlss"'),
    ],
)
def test_gam_names_the_nearest_thing(arguments, message, data):
    with pytest.raises(gf.FormulaError, match=message):
        gf.gam("y ~ s(x)", data, **arguments)


@pytest.mark.parametrize("function", [gf.lm, gf.glm])
def test_linear_models_do_too(function, data):
    with pytest.raises(gf.FormulaError, match=f"gf.{function.__name__} does not support `na_action`"):
        function("y ~ x", data, na_action="omit")
