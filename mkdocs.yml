site_name: gamformula
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
validation: {anchors: warn, omitted_files: warn}
markdown_extensions: [pymdownx.highlight, pymdownx.superfences]
plugins:
  - search
  - mkdocs-jupyter:
      execute: true
      allow_errors: false
      cache: false
      include: ["*.py"]
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Start:
      - Quickstart: vignettes/quickstart.py
      - coming-from-mgcv.md
      - coming-from-lme4.md
      - differences.md
      - formulas.md
      - data.md
  - Using a fit:
      [summary.md, prediction.md, means.md, effects.md, ratios.md, plots.md, checking.md, held-out.md,
       comparing.md, imputation.md]
  - Responses: [families.md, location-scale.md, shared-terms.md, survival.md, quantiles.md, own-family.md]
  - Smooths:
      [spatial.md, soap-films.md, adaptive.md, shape-constraints.md, functional-terms.md, own-basis.md]
  - Building on it: [own-penalties.md, model-matrices.md]
  - Grouped and serial data: [hierarchical.md, autocorrelation.md, robust.md]
  - Time series: [calendar.md, distributed-lags.md, forecasting.md]
  - Other methods: [classic-terms.md, smoothing-splines.md, loess.md, regularisation.md]
  - In production: [many-responses.md, large-data.md, sparse-algebra.md, saving.md, scikit-learn.md]
  - Vignettes:
      - Wages: vignettes/wage.py
      - Regularisation: vignettes/regularisation.py
      - Flight delays: vignettes/flights.py
      - Random effects: vignettes/random_effects.py
      - Checking a model: vignettes/checking.py
      - A cohort: vignettes/cohort.py
      - Insurance: vignettes/insurance.py
      - Groups and time series: vignettes/hierarchical.py
      - Forecasting demand: vignettes/load.py
      - A distributed lag: vignettes/lags.py
      - A model for each protein: vignettes/biomarkers.py
  - Reference: [api.md, methods.md, performance.md, format.md, contributing.md]
