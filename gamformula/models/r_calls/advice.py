"""The functions, arguments and values of R that we spell differently or lack, each with what to write.

R's names are given with underscores for dots, and several that share their advice are separated by spaces.
"""

CALLS = {
    "gamm": 'gf.gam("y ~ s(x) + (1 | g)", data, correlation="corAR1(form = ~ t | g)")',
    "gamm4": 'gf.gam("y ~ s(x) + (1 + x | g)", data)',
    "bam": 'gf.gam("y ~ s(x)", data), which suits any size of data and takes `rho` and `ar_start`',
    "lmer": 'gf.gam("y ~ x + (1 + x | g)", data), with method="ML" for REML=FALSE',
    "glmer": 'gf.gam("y ~ x + (1 | g)", data, "binomial", method="ML")',
    "lme": 'gf.gam("y ~ x + (1 + x | g)", data, correlation="corAR1(form = ~ t | g)")',
    "gls": 'gf.gam("y ~ x", data, correlation="corAR1(form = ~ t | g)")',
    "scam": "gf.gam('y ~ s(x, shape=\"increasing\")', data)",
    "qgam": 'gf.gam("y ~ s(x)", data, "quantile(0.9)")',
    "glmnet cv_glmnet": 'gf.elastic_net("y ~ .", data, alpha=1, objective="glmnet")',
    "smoothCon": 'gf.model_matrices("y ~ s(x)", data)',
    "jagam ginla gam_mh simulate": "fit.sample()",
    "gam_check k_check qq_gam": "fit.check()",
    "gam_vcomp": "fit.variance_components()",
    "vis_gam": 'fit.plot_means(["x", "z"])',
    "AIC BIC": "fit.aic, fit.bic or gf.compare_models(a, b)",
}

# Arguments that differ only in name. A function is advised to take the first of these that it has.
RENAMED = {
    "newdata newx": ("new", "data"),
    "newoffset": ("offset",),
    "se_fit": ("se",),
    "conf_level conf_lev conf_int": ("level",),
    "nsim ns n": ("draws",),
    "lambda s": ("lam",),
    "nfolds foldid": ("folds",),
    "w wts": ("weights",),
    "deriv order": ("derivative",),
    "f": ("span",),
    "iter": ("iterations",),
    "AR1_rho": ("rho",),
    "fixed": ("formula",),
    "seWithMean overall_uncertainty": ("with_mean",),
    "rugplot": ("rug",),
    "partial_resid": ("residuals",),
    "specs view": ("variables",),
    "var variables": ("variable",),
    "file": ("path",),
    "dfcom": ("df",),
}

_MODELS = "gam lm glm model_matrices"
_NETS = "elastic_net lasso ridge"
_SMOOTHERS = "loess lowess smooth_spline"
_FITTERS = f"{_MODELS} {_NETS} {_SMOOTHERS}"
_QUESTIONS = "Fit.means Fit.compare Fit.slopes Fit.plot_means Fit.plot_comparisons"
_NO_TUNING = "Leave it out: the search needs no tuning or start."
_ROBUST = 'Fit with vcov="HC1", or another robust covariance. Every result then uses it.'

# By patterns for our functions' names, then by R's arguments or by `argument=value`. The first that applies is given.
ADVICE = {
    "gam gam_many": {
        "H": 'Give it for a parametric term, as in paraPen={"X": {"S": [H], "sp": [1]}}.',
        "G": "Give the formula and data again. For a matrix and penalties of your own, use `paraPen`.",
        "method=GACV.Cp": 'The nearest is "GCV".',
        "method=P-REML": 'The nearest is "REML".',
        "method=P-ML": 'The nearest is "ML".',
        "method=QNCV": 'The nearest is "NCV".',
        "method=glm.fit": "Leave it out.",
    },
    "model_matrices": {
        "fit": "Leave it out: nothing is fitted.",
        "method sp min_sp H gamma scale nei rho AR_start correlation": "That is for a fit. Give it to gf.gam.",
        "null_space_penalty": "Write select=True.",
        "n dataX": "The matrix for other rows is model.matrix(new).",
        "scale_penalty diagonal_penalty sparse_cons apply_by modCon": "The matrices are those that a fit uses. "
        "Transform them yourself.",
    },
    "ModelMatrices.matrix": {"data": "Write `new`.", "n": "Leave it out."},
    "lm glm": {
        "method": "Leave it out: there is one exact method. REML, ML and GCV are for gf.gam.",
        "paraPen H min_sp sp knots select gamma": "Penalties and smooths need gf.gam, or for a ridge gf.ridge.",
    },
    "lm": {"family": "Use gf.glm."},
    _MODELS: {
        "discrete chunk_size samfrac use_chol gc_level": "Leave it out: one exact method serves every size of data.",
        "nthreads cluster": "All cores are used. For a cluster, pass a Dask DataFrame.",
        "optimizer optim_method not_exp control start etastart mustart in_out coef epsilon maxit": _NO_TUNING,
        "REML": 'REML is the default of gf.gam. For maximum likelihood, pass method="ML".',
        "nAGQ": "Leave it out: random effects are integrated by Laplace's approximation.",
        "niterPQL verbosePQL": "Leave it out: a working model is refitted until it converges.",
        "fit G devFunOnly": "For the model matrix and penalties without a fit, use gf.model_matrices(formula, data).",
        "x y qr model keep_data": 'Give a formula and a table. The model matrix is fit.predict(type="lpmatrix").',
        "singular_ok": "Aliased columns are always dropped, with a warning.",
        "qu": 'Name the quantile in the family, as in "quantile(0.9)".',
    },
    "lasso ridge": {"alpha": "That of gf.lasso is 1 and that of gf.ridge 0. For others, use gf.elastic_net."},
    _NETS: {
        "lambda": 'Write `lam`, with objective="glmnet" for the scale that glmnet has.',
        "x y": 'Pass a formula and a table, as in ("y ~ .", data).',
        "nlambda lambda_min_ratio": "Pass the values as `lam`, as in lam=np.geomspace(10, 0.01, 50).",
        "penalty_factor": "Name the terms of factor 0 in `unpenalised`. For other factors, divide each column by "
        "its own and pass standardize=False.",
        "exclude": "Remove those terms from the formula, as in y ~ . - x.",
        "dfmax pmax": "The whole path is fitted. fit.cv has the count of `nonzero` slopes at each `lam`.",
        "lower_limits upper_limits": "Coefficients cannot be bounded.",
        "relax gamma": "There is no relaxed fit. Refit the chosen terms with gf.lm or gf.glm.",
        "type_measure": "The error is always the deviance, which for a Gaussian response is the squared error.",
        "alignment grouped keep": "Leave it out: each fold is fitted at the path's own values, and scored whole.",
        "parallel": "Leave it out: all cores are used where that helps.",
        "thresh maxit control type_gaussian type_logistic": "Leave it out: each step is solved exactly.",
        "standardize_response type_multinomial cox_ties": "Only gaussian, binomial and poisson responses are fitted.",
    },
    "loess": {
        "family": 'For "symmetric", write robust=True. "gaussian" is the default.',
        "iterations": "robust=True refits three times, as R does by default. gf.lowess takes any number.",
        "enp_target": 'Give `span`, or span="GCV". The summary shows the equivalent number of parameters.',
        "parametric drop_square": "Every predictor is local, and of one degree. For a global term, use gf.gam.",
        "control statistics trace_hat cell": "Leave it out. `surface` chooses between exact and interpolated fits.",
        "method model": "Leave it out.",
    },
    "lowess": {"delta": 'Leave it out. surface="direct" fits at every point, as delta=0 does.'},
    "smooth_spline": {
        "cv": 'For TRUE, write method="LOOCV". FALSE is the default, method="GCV".',
        "spar": "Give `df`, or as `lam` the lambda that R reports.",
        "all_knots nknots": "Every distinct value is a knot. For fewer, use gf.gam('y ~ s(x, bs=\"cr\", k=20)', data).",
        "df_offset penalty": 'The score is plain GCV. For smoother fits, use gf.gam with method="GCV" and `gamma`.',
        "control_spar": _NO_TUNING,
        "tol": "Round the predictor in the formula, as in y ~ round(x, 3).",
        "keep_data keep_stuff": "Leave it out: a fit keeps its rows.",
    },
    _SMOOTHERS: {"x y": 'Pass a formula and a table, as in ("y ~ x", {"x": x, "y": y}).'},
    _FITTERS: {
        "subset": "Filter the table first, as in data[data.age > 30].",
        "na_action": "Rows that lack a used value are always dropped, and the summary counts them.",
        "contrasts": "Set them in the formula, as in C(g, contr.sum).",
        "drop_unused_levels": "Unused levels are always dropped.",
        "intercept drop_intercept": "For no intercept, write - 1 in the formula.",
        "model": "Leave it out: a fit keeps its rows.",
    },
    "families.Tweedie families.KnownTweedie": {
        "var_power power": "Write `p`.",
        "link_power": "Write `link`, as in link=gf.families.power(0.5). A power of 0 is the log, which is the default.",
    },
    "families.NegativeBinomial families.KnownNegativeBinomial": {
        "alpha": "Write `theta`, which is 1 / alpha.",
        "init_theta": "Leave it out, and theta is estimated. To fix it, write `theta`.",
    },
    "families.Quantile": {"qu tau": "Write `probability`."},
    "anova": {
        "test": "Leave it out: the test is F if the scale is estimated, and chi-squared if it is known. "
        "For likelihood ratios and AIC, use gf.compare_models.",
        "type": "Terms are added in order. fit.summary().terms tests each given all the others.",
        "refit": "For models with random effects use gf.compare_models, which refits by ML where that is needed.",
    },
    "compare_models": {
        "k": "The table has both AIC and BIC.",
        "refit": "It refits by ML where that is needed.",
    },
    "model_table": {
        "output type": "Call to_latex(), to_html(), to_markdown() or to_frame() on the result.",
        "coef_map coef_rename coef_omit": "Give `labels`, a dict in which None leaves a row out.",
        "statistic": 'Write beneath="se", "interval" or "p_value".',
        "fmt": "Write `digits`.",
        "conf_level": "Write `level`.",
    },
    "pool": {"rule method": "Rubin's rules are always used, with Barnard and Rubin's degrees of freedom."},
    "anova Fit.summary Fit.cov": {"scale": "Give the known variance to gf.gam as `scale`."},
    "anova Fit.summary Fit.cov Fit.predict": {
        "dispersion": "Give the known value to gf.gam as `scale`.",
        "freq": 'The covariance is the Bayesian one. For a frequentist sandwich, fit with vcov="HC0".',
    },
    "Fit.summary": {
        "re_test": "Leave it out: random effects are always tested.",
        "correlation symbolic_cor": "The coefficients' covariance is fit.cov().",
        "ddf": "Leave it out: the model decides the degrees of freedom.",
    },
    "Fit.cov": {"sandwich": _ROBUST, "complete": "Leave it out: every coefficient has a row."},
    "Fit.confint": {
        "parm": "Select rows of the result, as in fit.confint().loc[names].",
        "method test zeta nsim boot_type oldNames signames": "These are Wald intervals. For variances, see "
        "fit.variance_components().",
    },
    "Fit.hypothesis": {
        "hypothesis hypothesis_matrix linfct rhs": 'Give equations, as in fit.hypothesis("a = b", "x = 1").',
        "joint joint_test test": "Leave it out: the restrictions are tested both one by one and jointly.",
    },
    "Fit.variance_components": {
        "rescale": "Leave it out: they are always on the scale of the original penalties."
    },
    "Fit.random_covariance": {
        "sigma": "Leave it out: the matrices are on the scale of the linear predictor."
    },
    "Fit.random_effects": {
        "condVar postVar": "Leave it out: standard errors are always given.",
        "whichel drop": "The result is a dict. Take the grouping factor that you want from it.",
    },
    "Fit.predict": {
        "terms": 'Select columns of predict(type="terms"), or name the other terms in `exclude`.',
        "type=iterms iterms_type": "fit.effect() gives terms whose errors include that of the mean.",
        "scale": "`type` chooses the link or the response. A known variance goes to gf.gam as `scale`.",
        "pred_var": "Give the new rows' `weights`.",
        "df": "Leave it out: the model decides the degrees of freedom.",
        "rankdeficient tol": "Leave it out: aliased columns are handled as in the fit.",
        "random_only": 'Use predict(type="terms"), or fit.random_effects().',
        "asList": "Group the result with pandas.",
    },
    "Fit.predict Fit.sample": {
        "re_form use_u": 'Random effects are included. To leave one out, name it, as in exclude="(1 | g)".',
        "allow_new_levels": "Leave it out: a random effect always allows new levels.",
        "newparams": 'Multiply predict(type="lpmatrix") by your own coefficients.',
    },
    "Fit.sample": {
        "burn thin t_df rw_scale": "Leave it out: the draws are independent, from a normal approximation."
    },
    "Fit.survival": {
        "se_fit conf_type": "Leave it out: intervals are always given.",
        "stype ctype type": "Leave it out: the curve comes from Breslow's cumulative hazard.",
        "censor start_time time0": "Give the `times` that you want.",
        "individual id influence": "Each row of `new` gets a curve of its own, with its covariates held fixed.",
    },
    "NetFit.predict NetFit.coef_at": {
        "exact x y": "Coefficients are interpolated along the path. For the exact ones, fit again with that `lam`.",
        "gamma": "There is no relaxed fit.",
        "type=coefficients type=nonzero": "Use fit.coef_at(lam).",
        "type=class": "Compare the probabilities with a threshold, as in fit.predict(new) > 0.5.",
    },
    "SplineFit.predict": {"x": 'Pass a table, as in fit.predict({"x": values}).'},
    "*.predict *.sample *.survival": {
        "na_action": "Leave it out: a row with a missing value gets NaN.",
        "block_size newdata_guaranteed discrete cluster n_threads gc_level": "Leave it out: any size of data is "
        "checked, and done in blocks.",
        "interval=none": "Leave it out.",
    },
    "Fit.residuals": {
        "type=partial": 'Add the "working" residuals to predict(type="terms"), or draw them by plot(residuals=True).',
        "type=normalized": "Use fit.standardised_residuals().",
        "scaled": 'Write type="scaled.pearson".',
    },
    "*Fit.residuals Fit.standardised_residuals": {"type": "Leave it out: there is one kind."},
    "Fit.influence": {"do_coef": "Leave it out: changes in single coefficients are not given."},
    "Fit.check Check.plot": {
        "k_sample subsample k_rep n_rep rep s_rep": "Leave it out: the numbers of rows and replicates are fixed.",
        "type old_style": "Leave it out. For other residuals, draw fit.residuals(type) yourself.",
        "rl_col rep_col pch": "Restyle the Figure that fit.check().plot() returns.",
    },
    "Fit.plot Fit.plot_data": {
        "select": 'Name the terms, as in fit.plot("s(x)").',
        "all_terms": "Leave it out: parametric terms are always drawn.",
        "se": "The band is always drawn. `level` sets its width.",
        "trans shift": 'Write scale="response" to add the other terms\' mean and undo the link, or scale="ratio".',
        "scale=0 scale=-1": "Here `scale` is that of the link or the response. Set limits on the Figure's axes.",
        "deriv": "Draw the table of fit.effect(term, derivative=1).",
        "by_resids": "Write residuals=True.",
        "which": "For plots of the residuals, use fit.check().plot().",
        "n n2 n3": "For a grid of your own, draw the table of fit.effect(term, at=...).",
    },
    "Fit.effect Fit.difference Fit.plot_difference": {
        "select smooth": "Write `term`.",
        "data newdata n n_grid eps": "Give the points as `at`, to fit.effect or fit.difference.",
        "interval sim_ci": "Write simultaneous=True for a band that holds everywhere at once.",
        "ci_level": "Write `level`.",
        "comp": "Give the two levels as `first` and `second`.",
        "group_means": "Write `main_effect`.",
    },
    "Fit.means Fit.compare Fit.plot_means Fit.plot_comparisons": {
        "at cond n_grid": 'Give values with the variables, as in {"x": [1, 2]}. Other columns are averaged over.',
    },
    "Fit.compare Fit.plot_comparisons": {
        "method ref reverse": "Levels are compared in pairs, the later less the earlier, or each with `against`.",
        "comparison ratios": 'Write measure="difference", "ratio" or "odds_ratio".',
        "cross interaction simple combine": "Name several `variables` to cross them, and use `by` to split the rows.",
        "adjust=tukey adjust=dunnett adjust=mvt": 'The default, "simultaneous", is that.',
        "adjust=bonferroni adjust=sidak": 'The nearest is "holm".',
        "adjust=none": "Write adjust=None.",
    },
    "Fit.slopes": {
        "specs": "Write `by`.",
        "slope max_degree": "Only the first derivative is averaged. For an elasticity, fit the logarithms.",
    },
    "Fit.plot_means": {"se": "Curves always have a band.", "lp": "Each output gets a panel."},
    _QUESTIONS: {
        "newdata": "Write `data`.",
        "conf_level": "Write `level`.",
        "wts": "Write `weights`.",
        "type tran transform": 'Write scale="response" or scale="link".',
        "hypothesis contr equivalence": "Use fit.compare for contrasts, or fit.hypothesis for coefficients.",
        "byfun fac_reduce cov_reduce": 'Choose between over="rows" and over="grid", and give any values yourself.',
        "re_form": "Name the random effects to leave out in `exclude`.",
        "eps delta_var numderiv options": "Leave it out: there is nothing to tune.",
    },
    f"{_QUESTIONS} Fit.hypothesis Fit.confint Fit.summary model_table": {
        "vcov": _ROBUST,
        "df": "Leave it out: the model decides the degrees of freedom.",
    },
    "NetFit.plot": {
        "xvar sign_lambda": "The axis is always `lam`, in logarithms. For another, draw fit.path.",
        "label se_bands": "Leave it out: the largest coefficients are named, and errors are drawn.",
    },
    "*.plot*": {
        "pages ask": "Leave it out: all panels go in one Figure. For a layout of your own, pass axes as `ax`.",
        "scheme theta phi plot_type ticktype": "Surfaces are drawn as contours. fit.plot_data() has the numbers.",
        "main sub xlab ylab zlab xlim ylim zlim": "Set it on the returned Figure, as in figure.axes[0].set(...).",
        "shade shade_col col color contour_col nCol lty lwd pch cex jit": "Restyle the Figure that is returned, "
        "or draw the tables yourself.",
        "too_far": "Only fit.plot() leaves blank what is far from the data.",
    },
    "*.save load": {"compress ascii version refhook": "Leave it out: there is one format."},
    "*": {
        "digits signif_stars show_residuals": "Round or format the result's tables with pandas.",
        "verbose trace trace_it quiet": "Leave it out: warnings say if anything went wrong.",
        "object": "Give the model by position, or call its method.",
    },
}
