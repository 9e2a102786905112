# %% [markdown]
# # Checking a model
#
# Simulated counts, so that the truth is known: a ripple in `x`, and more spread than the Poisson allows.
# The first model gets both wrong, and warns of each.

# %%
import numpy as np
import pandas as pd
from scipy.signal import lfilter

import gamformula as gf

rng = np.random.default_rng(1)
df = pd.DataFrame({"x": rng.uniform(size=1000), "z": rng.uniform(size=1000)})
mean = np.exp(1.5 + 0.7 * np.sin(10 * np.pi * df.x) + df.z)
df["count"] = rng.poisson(rng.gamma(5, mean / 5))

first = gf.gam("count ~ s(x) + s(z)", df, "poisson")
check = first.check()
print(check)
figure = check.plot()

# %% [markdown]
# Each warning shows its mend, and the QQ plot runs far outside its envelope. Raise `k`, and let the negative
# binomial family take up the extra spread.

# %%
second = gf.gam("count ~ s(x, k=35) + s(z)", df, "nb")
check = second.check()
print(check)
figure = check.plot()
print(f"AIC: {first.aic:.0f}, then {second.aic:.0f}")

# %% [markdown]
# Partial residuals show the fit of each term, and Cook's distance the rows with the most pull.

# %%
figure = second.plot(residuals=True)
print(second.influence().nlargest(3, "cooks_distance"))

# %% [markdown]
# ## Noise that looks like a curve
#
# This series has no trend at all, only errors that drift. A plain fit finds a wiggly one, and `k-index` is as low as
# it was above. Yet a larger `k` would only chase the noise. The warning tells the two faults apart.

# %%
days = pd.DataFrame({"day": np.arange(500), "level": lfilter([1], [1, -0.9], rng.normal(size=500))})
naive = gf.gam("level ~ s(day)", days)
print(naive.check())
figure = naive.check().plot()

# %%
serial = gf.gam("level ~ s(day)", days, correlation="corAR1(form = ~ day)")
print(serial.summary().smooths.round(3))
figure = serial.check().plot()

# %% [markdown]
# ## Terms that can stand in for each other
#
# Add a covariate that is nearly a function of `z`. It has no effect of its own, but the model can hardly tell
# the two apart, and concurvity shows it.

# %%
df["twin"] = df.z**2 + rng.normal(0, 0.02, len(df))
third = gf.gam("count ~ s(x, k=35) + s(z) + s(twin)", df, "nb")
print(third.summary().smooths.round(3))
figure = third.plot_concurvity()
