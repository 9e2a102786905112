# %% [markdown]
# # Insurance: counts and costs
#
# An insurer wants the expected cost of a year's cover. There are two routes: model how often claims come
# and how large they are, or model each policy's total cost at once. This vignette takes both on a simulated
# motor portfolio, where the truth is known.

# %%
import numpy as np
import pandas as pd

import gamformula as gf

rng = np.random.default_rng(1)
n = 20_000
policies = pd.DataFrame(
    {
        "age": rng.integers(18, 85, n),
        "value": rng.lognormal(2.7, 0.5, n).clip(4, 50).round(1),  # of the car, in thousands
        "area": rng.choice(["city", "town", "country"], n),
        "exposure": rng.uniform(0.2, 1, n).round(2),  # years of cover
    }
)
by_age = 1.2 * np.exp(-(policies.age - 18) / 7) + 0.5 * np.exp((policies.age - 85) / 8)
rate = 0.3 * np.exp(by_age + policies.area.map({"city": 0.3, "town": 0.0, "country": -0.2}))
size = 500 * policies.value**0.4
policies["claims"] = rng.poisson(policies.exposure * rate * rng.gamma(1.5, 1 / 1.5, n))  # drivers differ
policies["cost"] = rng.gamma(2 * policies.claims, size / 2)
print(f"{(policies.claims == 0).mean():.0%} of policies have no claim")

# %% [markdown]
# ## How often
#
# Half a year of cover should bring half the claims, so the log of the exposure is an offset. Drivers differ in
# ways that the table does not show, which makes the counts vary more than Poisson counts. The negative
# binomial estimates by how much, and its AIC is clearly lower. The true theta is 1.5.

# %%
terms = "s(age) + s(log(value)) + area"
poisson = gf.gam(f"claims ~ {terms} + offset(log(exposure))", policies, family="poisson")
frequency = gf.gam(f"claims ~ {terms} + offset(log(exposure))", policies, family="nb")
print(f"AIC: Poisson {poisson.aic:.0f}, negative binomial {frequency.aic:.0f}")
print(frequency.summary())

# %% [markdown]
# ## How large
#
# Only policies with a claim tell of its size. An average of several claims varies less than one claim, so the
# number of claims is the weight. Here the car's value matters and the driver's age does not.

# %%
claimed = policies[policies.claims > 0]
severity = gf.gam(f"cost / claims ~ {terms}", claimed, family="Gamma", link="log", weights="claims")
print(severity.summary().smooths.round(3))

# %% [markdown]
# ## Both at once
#
# A Tweedie variable is a Poisson number of gamma amounts, so it can be exactly zero. Its power, between 1
# and 2, is estimated along with the smooths.

# %%
total = gf.gam(f"cost ~ {terms} + offset(log(exposure))", policies, family="tw")
print(f"power {total.family.theta:.2f}, dispersion {total.family.dispersion:.0f}")
figure = total.plot()

# %% [markdown]
# ## A price
#
# Predictions include the offset, so an exposure of 1 prices a full year. The interval is for the expected
# cost, not for what one policy will cost.

# %%
quotes = pd.DataFrame({"age": [19, 25, 45, 80], "value": 15.0, "area": "town", "exposure": 1.0})
prices = total.predict(quotes, interval="confidence")[["fit", "lower", "upper"]]
prices["two models"] = frequency.predict(quotes) * severity.predict(quotes)
print(prices.set_index(quotes.age).round())

# %% [markdown]
# Both routes come close to the true yearly cost. The two models also tell why a group is dear; the Tweedie
# model needs only the totals, and gives an interval directly.

# %%
year = policies.assign(exposure=1.0)
routes = {"Tweedie": total.predict(year), "two models": frequency.predict(year) * severity.predict(year)}
for route, price in routes.items():
    print(f"{route}: mean error {np.mean(np.abs(price / (rate * size) - 1)):.1%}")
