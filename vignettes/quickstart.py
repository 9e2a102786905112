# %% [markdown]
# # Quickstart
#
# From a DataFrame to a checked model, a figure and a table for a paper. The data is simulated: a response
# that depends on age, the hour of the day, a place and a level of education.

# %%
import tempfile
from pathlib import Path

import gamformula as gf

df = gf.datasets.example()
print(df.head())

# %% [markdown]
# ## Fit
#
# `s` is a smooth curve, `cc` one that joins up at midnight, and `te` a surface. How wiggly each should be is
# estimated from the data.

# %%
fit = gf.gam("y ~ s(age, k=10) + cc(hour) + te(lon, lat) + factor(edu)", df)
print(fit.summary())

# %% [markdown]
# ## Check
#
# Did the fit converge, and did each smooth have enough basis functions? Could one term stand in for
# another? Concurvity near 1 would say so.

# %%
print(fit.check())
print(fit.concurvity().round(3))

# %% [markdown]
# ## Predict

# %%
new = {"age": [25, 45], "hour": [6, 18], "lon": [-1.0, -1.0], "lat": [52.0, 52.0], "edu": [2, 4]}
print(fit.predict(new, interval="confidence"))

# %% [markdown]
# ## Report and keep

# %%
figure = fit.plot()

with tempfile.TemporaryDirectory() as folder:  # use a folder of your own to keep these
    figure.savefig(Path(folder, "effects.png"))
    Path(folder, "summary.tex").write_text(fit.summary().to_latex())
    fit.save(Path(folder, "model.gam"))
    print(gf.load(Path(folder, "model.gam")))
