"""Rubin's rules, and the joint test of several coefficients."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc, stdtr, stdtrit

from blockmiss.analysis.fitting import ModelFit
from blockmiss.analysis.statsmodels_fits import convert_statsmodels_fit
from blockmiss.errors import InputError
from blockmiss.numerics.arrays import Float64Array
from blockmiss.options import Fraction, Positive, validate_arguments

_MAX_DF = 1e12  # SciPy's t distribution treats this as infinite
_RANK_TOLERANCE = 1e-10  # an eigenvalue of a correlation matrix below this is rounding error


@validate_arguments
def pool(
    results: Iterable[Any], *, level: Fraction = 0.95, df: Positive | None = None
) -> pd.DataFrame:
    """Combine the fits of one model to each completed table, by Rubin's rules.

    Args:
        results: Fitted statsmodels results: linear, generalised, Cox, GEE, mixed or multinomial.
        level: The confidence level.
        df: The degrees of freedom that complete data would give. None takes the fits' own: the
            residual ones, the events less the terms for Cox, and the clusters less one for
            cluster-robust and GEE fits. In a mixed model, a term that is constant within clusters
            has the clusters less the number of such terms.

    Returns:
        A row for each term, with `estimate`, `std_error`, Barnard and Rubin's `df`, `p_value`,
        `lower`, `upper`, the fraction of missing information `fmi`, and the `within` and `between`
        variances. If there are too few imputations, `attrs["hint"]` says how many to make.

    Example:
        >>> from statsmodels.formula.api import ols
        >>> draws = bm.multiply_impute(frame, m=10)
        >>> bm.pool(ols("sbp ~ bmi + age", table).fit() for table in draws).index.tolist()
        ['Intercept', 'bmi', 'age']
    """
    fits = _convert_fits(results)
    estimates = np.array([fit.estimates for fit in fits])
    variances = np.array([fit.covariance.diagonal() for fit in fits])
    table = _apply_rubins_rules(
        fits[0].names, estimates, variances, _get_complete_df(fits, df), level
    )
    # White, Royston and Wood (2011): with m = 100 × fmi, the seed hardly moves a standard error.
    recommended_m = 100 * table["fmi"].max()
    if recommended_m > len(fits) and np.ptp(estimates, axis=0).any():
        table.attrs["hint"] = (
            f"Missing values cost {recommended_m:.0f}% of the information on "
            f"{table['fmi'].idxmax()}. For results that hardly change with the seed, "
            f"use m = {10 * int(np.ceil(recommended_m / 10))}."
        )
    return table


@validate_arguments
def pool_r2(results: Iterable[Any], *, level: Fraction = 0.95) -> pd.Series:
    """Pool R², with the large-sample standard error that the paper uses.

    Args:
        results: statsmodels' least-squares fits to each completed table.
        level: The confidence level.

    Returns:
        One row, as `pool` gives them.

    Example:
        >>> from statsmodels.formula.api import ols
        >>> fits = [ols("sbp ~ bmi", table).fit() for table in bm.multiply_impute(frame)]
        >>> bool(0 < bm.pool_r2(fits)["estimate"] < 1)
        True
    """
    fits = _require_several(results)
    r2, n, p = (
        np.array([getattr(fit, name) for fit in fits]) for name in ("rsquared", "nobs", "df_model")
    )
    variances = 4 * r2 * (1 - r2) ** 2 * (n - p - 1) ** 2 / ((n**2 - 1) * (n + 3))
    complete_df = np.array([np.inf])
    return _apply_rubins_rules(["r2"], r2[:, None], variances[:, None], complete_df, level).iloc[0]


@validate_arguments
def pool_test(
    results: Iterable[Any], terms: Sequence[str] | str, *, df: Positive | None = None
) -> pd.Series:
    """Test that several coefficients are all zero. This is the Wald test that mice calls D1.

    Args:
        results: As for `pool`.
        terms: The coefficients, by the names of `pool`'s rows.
        df: As for `pool`.

    Returns:
        The F `statistic`, its `df1` and `df2`, the `p_value`, and the relative increase in
        variance `riv`.

    Example:
        >>> from statsmodels.formula.api import ols
        >>> fits = [ols("sbp ~ bmi + age", table).fit() for table in bm.multiply_impute(frame)]
        >>> int(bm.pool_test(fits, ["bmi", "age"])["df1"])
        2
    """
    fits = _convert_fits(results)
    terms = [terms] if isinstance(terms, str) else list(dict.fromkeys(terms))
    unknown_terms = [term for term in terms if term not in fits[0].names]
    if unknown_terms or not terms:
        raise InputError(f"terms must be some of {fits[0].names}, not {unknown_terms}.")
    indices = [fits[0].names.index(term) for term in terms]
    # In units of the standard errors, so that neither the rank nor the solves depend on units.
    scales = np.sqrt(fits[0].covariance.diagonal()[indices])
    estimates = np.array([fit.estimates[indices] for fit in fits]) / scales
    covariances = np.array([fit.covariance[np.ix_(indices, indices)] for fit in fits])
    covariances /= np.outer(scales, scales)
    m, term_count = estimates.shape
    rank = np.linalg.matrix_rank(covariances, _RANK_TOLERANCE, hermitian=True).min()
    if rank < term_count:
        raise InputError(
            f"The covariance of these {term_count} coefficients has rank {rank}, so they cannot be "
            "tested together. A design needs more clusters or PSUs than coefficients: test fewer."
        )

    mean, within = estimates.mean(axis=0), covariances.mean(axis=0)
    between = np.atleast_2d(np.cov(estimates.T))
    riv = (1 + 1 / m) * np.trace(np.linalg.solve(within, between)) / term_count
    statistic = mean @ np.linalg.solve(within, mean) / term_count / (1 + riv)
    complete_df = min(_get_complete_df(fits, df)[indices].min(), _MAX_DF)
    df2 = _compute_denominator_df(term_count, m, max(riv, 1 / _MAX_DF), complete_df)
    p_value = fdtrc(term_count, df2, statistic)
    return pd.Series(
        {"statistic": statistic, "df1": term_count, "df2": df2, "p_value": p_value, "riv": riv}
    )


def _compute_denominator_df(term_count: int, m: int, riv: float, complete_df: float) -> float:
    """Return Reiter's (2007) degrees of freedom, in his notation.

    Where those are not defined, return those of Li and others (1991), combined with the observed
    data's as Barnard and Rubin do.
    """
    t = term_count * (m - 1)
    adjusted_df = complete_df * (complete_df + 1) / (complete_df + 3)
    a = riv * t / max(t - 2, 1)
    c1, c2 = adjusted_df - 2 * (1 + a), adjusted_df - 4 * (1 + a)
    if t > 4 and c2 > 0:
        series = (
            c1 / ((1 + a) ** 2 * c2)
            + 8 * c1 / ((1 + a) * c2**2)
            + 4 / ((1 + a) * c2)
            + 4 / (c1 * c2)
            + 16 * c1 / c2**3
            + 8 / c2**2
        )
        return 4 + 1 / (1 / c2 + a**2 * series / (t - 4))
    if t > 4:
        large_sample_df = 4 + (t - 4) * (1 + (1 - 2 / t) / riv) ** 2
    else:
        large_sample_df = t * (1 + 1 / term_count) * (1 + 1 / riv) ** 2 / 2
    return 1 / (1 / large_sample_df + (1 + riv) / adjusted_df)


def _get_complete_df(fits: list[ModelFit], df: float | None) -> Float64Array:
    """Return each coefficient's complete-data degrees of freedom: `df`, or the fits' median."""
    if df:
        return np.full(len(fits[0].names), float(df))
    return np.median([fit.degrees_of_freedom for fit in fits], axis=0)


def _apply_rubins_rules(
    names: list[Any],
    estimates: Float64Array,
    variances: Float64Array,
    complete_df: Float64Array,
    level: float,
) -> pd.DataFrame:
    """Return `pool`'s table. `estimates` and `variances` have shape (m, coefficient_count)."""
    m, within, between = len(estimates), variances.mean(axis=0), estimates.var(axis=0, ddof=1)
    total = within + (1 + 1 / m) * between
    missing_fraction = (1 + 1 / m) * between / total
    df = complete_df  # if nothing was imputed, all the fits are one
    if np.ptp(estimates, axis=0).any():
        inverse_observed_df = (1 + 2 / (complete_df + 1)) / (complete_df * (1 - missing_fraction))
        with np.errstate(divide="ignore"):
            df = 1 / (missing_fraction**2 / (m - 1) + inverse_observed_df)
    return tabulate_intervals(names, estimates.mean(axis=0), np.sqrt(total), df, level).assign(
        fmi=missing_fraction + (1 - missing_fraction) * 2 / (df + 3), within=within, between=between
    )


def tabulate_intervals(
    names: list[Any],
    estimates: Float64Array,
    standard_errors: Float64Array,
    df: Float64Array,
    level: float,
) -> pd.DataFrame:
    """Return Student's tests and intervals, with a row for each of `names`."""
    finite_df = np.minimum(df, _MAX_DF)
    half_widths = stdtrit(finite_df, (1 + level) / 2) * standard_errors
    columns = {
        "estimate": estimates,
        "std_error": standard_errors,
        "df": df,
        "p_value": 2 * stdtr(finite_df, -np.abs(estimates / standard_errors)),
        "lower": estimates - half_widths,
        "upper": estimates + half_widths,
    }
    return pd.DataFrame(columns, pd.Index(names, name="term"))


def _require_several(results: Iterable[Any]) -> list[Any]:
    fits = list(results)
    if len(fits) < 2:
        raise InputError(f"Pooling needs the fits to at least two imputations, not {len(fits)}.")
    return fits


def _convert_fits(results: Iterable[Any]) -> list[ModelFit]:
    """Return `results` as fits that all estimate the same coefficients, or raise InputError."""
    fits = [
        result if isinstance(result, ModelFit) else convert_statsmodels_fit(result)
        for result in _require_several(results)
    ]
    all_names = list(dict.fromkeys(name for fit in fits for name in fit.names))
    for fit_number, fit in enumerate(fits, 1):
        is_estimated = np.isfinite(fit.estimates) & (fit.covariance.diagonal() > 0)
        estimated = {name for name, flag in zip(fit.names, is_estimated, strict=True) if flag}
        if absent := [name for name in all_names if name not in estimated]:
            raise InputError(
                f"The term {absent[0]!r} has no estimate in fit {fit_number}: it does not vary, "
                "follows from other terms, or predicts the response perfectly. Merge rare levels, "
                "or drop the term."
            )
        if fit.names != all_names:
            raise InputError(f"Fit {fit_number} has the terms {fit.names}, and not {all_names}.")
    return fits
