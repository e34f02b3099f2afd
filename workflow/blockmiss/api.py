"""The public Python functions, which take and return data frames.

In the examples, `bm` is this package, and `frame` a table of 200 subjects with missing cells.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import pandas as pd

from blockmiss.analysis.model import parse_model
from blockmiss.analysis.result import RegressionResult
from blockmiss.analysis.running import parse_options, run_imputation, run_regression
from blockmiss.data.dictionary import DictionaryLike
from blockmiss.data.encoding import encode_columns
from blockmiss.data.table import Table
from blockmiss.formats.files import PathLike
from blockmiss.imputation import DEFAULT_MULTIPLE, DEFAULT_SINGLE
from blockmiss.imputation.completion import Completion, complete_frame, complete_table
from blockmiss.imputation.lookup import build_single_method
from blockmiss.imputation.sampler.draws import Draws
from blockmiss.imputation.sampler.spec import parse_imputation_spec
from blockmiss.numerics.threads import use_threads
from blockmiss.options import Count, drop_none_values, validate_arguments
from blockmiss.synthesis.blocks import Blocks
from blockmiss.synthesis.model import Model


@validate_arguments
def read_table(
    path: PathLike | Sequence[PathLike],
    *,
    id: str | None = None,
    dictionary: DictionaryLike = None,
    include: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    rows: Sequence[Mapping[str, Any]] = (),
    missing_codes: Literal["none"] | None = None,
    separator: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    header_row: Count | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a table, convert its missing codes to missing values, and type its categories.

    Args:
        path: A CSV, TSV, Parquet, Stata, SPSS, SAS or Excel file, or several to join on `id`.
        id: The column that identifies a subject. It becomes the index.
        dictionary: A variable dictionary, as a path or a frame.
        include: Read only these columns.
        exclude: Omit these columns.
        rows: Row filters, such as `{"column": "age", "min": 20}` or
            `{"column": "sex", "values": ["female"]}`.
        missing_codes: `none` declares that the table has no undeclared missing codes.
        separator: The field separator. None detects it.
        decimal: The decimal mark. None detects it.
        encoding: The text encoding, such as `cp1252`.
        header_row: The number of the row with the column names.
        sheet: The worksheet, if a workbook has several.

    Returns:
        A frame with its dictionary attached, which the other functions then use.

    Example:
        >>> frame.to_csv("cohort.csv", index_label="eid")
        >>> bm.read_table("cohort.csv", id="eid", include=["age", "bmi"]).shape
        (200, 2)
    """
    read_options = drop_none_values(
        id=id,
        dictionary=dictionary,
        include=include,
        exclude=exclude,
        rows=rows,
        missing_codes=missing_codes,
        separator=separator,
        decimal=decimal,
        encoding=encoding,
        header_row=header_row,
        sheet=sheet,
    )
    return Table.from_files(path, **read_options).to_frame()


@validate_arguments
def find_blocks(
    frame: pd.DataFrame,
    clusters: Count | Literal["auto"] = 4,
    *,
    refine: bool = True,
    dictionary: DictionaryLike = None,
) -> Blocks:
    """Cluster the variables by their missingness patterns.

    Args:
        frame: The cohort.
        clusters: The maximum number of clusters, or `auto` to select it.
        refine: Reassign each variable to its most likely cluster. False gives the paper's.
        dictionary: A variable dictionary, as a path or a frame.

    Returns:
        The clusters, for `fit_model`.

    Example:
        >>> bm.find_blocks(frame, clusters=2).labels.nunique()
        2
    """
    from blockmiss.synthesis.clustering import cluster_variables

    dataset, _ = encode_columns(Table.from_frame(frame, dictionary))
    return cluster_variables(dataset, clusters, refine=refine)


@validate_arguments
def fit_model(
    frame: pd.DataFrame,
    blocks: Blocks,
    *,
    generator: Literal["faithful", "paper", "auto"] = "faithful",
    seed: int = 1,
    dictionary: DictionaryLike = None,
    min_subjects: Count = 10,
    max_variables: Count = 3000,
    min_cluster_size: Count = 2,
    max_missing_rate: float = 0.8,
    fdr: float | None = 0.05,
    auc_tolerance: float = 0.01,
    penalty: float | None = None,
) -> Model:
    """Fit a generative model of a cohort, from which synthetic datasets can be sampled.

    Args:
        frame: The cohort.
        blocks: The result of `find_blocks` for `frame`.
        generator: `paper` fits only the paper's generator. `faithful` and `auto` also fit the
            copula generator.
        seed: The random seed.
        dictionary: A variable dictionary, as a path or a frame.
        min_subjects: The minimum number of subjects behind any parameter of the model.
        max_variables: The copula generator samples this many variables from a wider table.
        min_cluster_size: The paper's generator excludes smaller clusters.
        max_missing_rate: The paper's generator excludes clusters with a higher missing rate.
        fdr: Correlations that are not significant at this false discovery rate are set to 0. None
            disables the test.
        auc_tolerance: The core is the sparsest LASSO model within this of the best AUC.
        penalty: A fixed λ for the LASSO, instead of the one that `auc_tolerance` selects.

    Returns:
        The model.

    Example:
        >>> model = bm.fit_model(frame, bm.find_blocks(frame, clusters=2))
        >>> model.subjects
        200
    """
    from blockmiss.synthesis.fitting import fit_generative_model

    dataset, _ = encode_columns(Table.from_frame(frame, dictionary))
    return fit_generative_model(
        dataset,
        blocks,
        "a data frame",
        seed,
        generator,
        min_subjects=min_subjects,
        max_variables=max_variables,
        min_cluster_size=min_cluster_size,
        max_missing_rate=max_missing_rate,
        fdr=fdr,
        auc_tolerance=auc_tolerance,
        penalty=penalty,
    )


@validate_arguments
def impute(
    frame: pd.DataFrame,
    method: Any = DEFAULT_SINGLE,
    *,
    dictionary: DictionaryLike = None,
    seed: int = 1,
    threads: Count | None = None,
    k: int | None = None,
    selection: str | None = None,
    sweeps: int | None = None,
    rank: float | None = None,
    tolerance: float | None = None,
    iterations: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Impute each missing cell once, with a point prediction from the other columns.

    The result suits description and exploration. For prediction use `Imputer`, which is fitted
    without the test rows and the outcome. For inference use `regress` or `multiply_impute`. An
    option that is None takes the method's default.

    Args:
        frame: The table. It is not modified.
        method: `auto`, `gaussian`, `iterative`, `softimpute` or `mean`; or a custom function or
            scikit-learn-style class.
        dictionary: A variable dictionary, as a path or a frame.
        seed: The random seed.
        threads: The number of threads. None uses every available core.
        k: For `iterative`, the number of predictors of each variable (50).
        selection: For `iterative`: `mixed` (the default), `correlation` or `missingness`.
        sweeps: For `iterative`, the number of passes over the variables (3).
        rank: For `softimpute`, the rank as a fraction of full rank (0.3).
        tolerance: For `softimpute`, the relative change at which it stops (1e-5).
        iterations: For `softimpute`, the maximum number of iterations (100).
        **options: The options of a custom method.

    Returns:
        An imputed copy. `impute_with_details` also reports which cells are not imputed, and why.

    Example:
        >>> int(bm.impute(frame, "iterative", k=10).isna().sum().sum())
        0
    """
    options |= drop_none_values(
        k=k,
        selection=selection,
        sweeps=sweeps,
        rank=rank,
        tolerance=tolerance,
        iterations=iterations,
    )
    single_method = build_single_method(method, options)
    with use_threads(threads):
        return complete_frame(
            Table.from_frame(frame, dictionary), single_method, seed, template=frame
        )


@validate_arguments
def impute_with_details(
    frame: pd.DataFrame,
    method: Any = DEFAULT_SINGLE,
    *,
    dictionary: DictionaryLike = None,
    seed: int = 1,
    threads: Count | None = None,
    k: int | None = None,
    selection: str | None = None,
    sweeps: int | None = None,
    rank: float | None = None,
    tolerance: float | None = None,
    iterations: int | None = None,
    **options: Any,
) -> Completion:
    """Impute as `impute` does, and also return the mask of imputed cells and the log.

    Args:
        frame: The table. It is not modified.
        method: As in `impute`.
        dictionary: A variable dictionary, as a path or a frame.
        seed: The random seed.
        threads: The number of threads. None uses every available core.
        k: An option of `iterative`, as in `impute`.
        selection: An option of `iterative`.
        sweeps: An option of `iterative`.
        rank: An option of `softimpute`, as in `impute`.
        tolerance: An option of `softimpute`.
        iterations: An option of `softimpute`.
        **options: The options of a custom method.

    Returns:
        The completed frame, the mask of imputed cells, and the events.

    Example:
        >>> bm.impute_with_details(frame).mask.equals(frame.isna())
        True
    """
    options |= drop_none_values(
        k=k,
        selection=selection,
        sweeps=sweeps,
        rank=rank,
        tolerance=tolerance,
        iterations=iterations,
    )
    single_method = build_single_method(method, options)
    with use_threads(threads):
        return complete_table(
            Table.from_frame(frame, dictionary), single_method, seed, template=frame
        )


@validate_arguments
def multiply_impute(
    frame: pd.DataFrame,
    method: str = DEFAULT_MULTIPLE,
    *,
    m: Count = 5,
    formula: str | None = None,
    family: str | None = None,
    analysis: Sequence[str] | None = None,
    k: Count | Literal["auto"] | None = "auto",
    iterations: Count | None = None,
    learners: Mapping[str, str] | None = None,
    predictors: Mapping[str, Sequence[str]] | None = None,
    dictionary: DictionaryLike = None,
    seed: int = 1,
    threads: Count | None = None,
    criterion: str | None = None,
    use_bart: bool | None = None,
    double_robust: bool | None = None,
    curves: bool | None = None,
    donors: int | None = None,
    min_leaf: int | None = None,
    trees: int | None = None,
    burn_in: int | None = None,
    **options: Any,
) -> Draws:
    """Sample `m` completed tables, whose variation reflects the uncertainty of the missing values.

    Fit your model to each, and `pool` the fits. A method's option that is None takes its default.

    Args:
        frame: The table. It is not modified.
        method: `siims`, `glm`, `pmm`, `cart`, `mice_forest`, `donor_forest`, `forest` or `bart`.
        m: The number of imputations.
        formula: Your model, as in `regress`, which samples the same imputations. They are then
            compatible with its interactions, powers and survival time. Only the variables that it
            needs are imputed.
        family: The model's family, as in `regress`.
        analysis: Variables that are predictors in every imputation model.
        k: The number of other predictors of each variable. None means as many as its observed
            values support. `auto` means all, and raises `InputError` if there are too few observed
            values; with `analysis` it means 25, and with `formula` None.
        iterations: None runs two chains until they have converged, and thins them. A number
            runs m chains of that many iterations.
        learners: The method for individual variables, such as `{"income": "pmm"}`.
        predictors: The predictors of individual variables, such as `{"income": ["age", "job"]}`.
        dictionary: A variable dictionary, as a path or a frame.
        seed: The random seed.
        threads: The number of threads. None uses every available core.
        criterion: The selection criterion of `siims`: `crps`, or the talk's `hellinger`, `mse` or
            `both`.
        use_bart: Whether `siims` tries BART. By default it does for the talk's criteria only.
        double_robust: Whether `siims` adds the response propensity as a predictor (False).
        curves: Whether `glm` selects nonlinear terms and interactions from the data (False).
        donors: For `pmm`, the size of the donor pool (5).
        min_leaf: For `cart`, the minimum leaf size (5).
        trees: For the forests and `bart`, the number of trees.
        burn_in: For `bart`, the number of sweeps before a sample is taken (100).
        **options: Any other option of the method.

    Returns:
        A sequence of `m` frames.

    Example:
        >>> draws = bm.multiply_impute(frame, formula="sbp ~ bmi * sex + age", m=10)
        >>> int(draws[0]["bmi"].isna().sum())
        0
    """
    options |= drop_none_values(
        criterion=criterion,
        use_bart=use_bart,
        double_robust=double_robust,
        curves=curves,
        donors=donors,
        min_leaf=min_leaf,
        trees=trees,
        burn_in=burn_in,
    )
    options |= {"m": m, "k": k, "iterations": iterations, "seed": seed}
    options |= drop_none_values(
        formula=formula, family=family, analysis=analysis, learners=learners, predictors=predictors
    )
    spec, model = parse_options(method, options)
    with use_threads(threads):
        return run_imputation(Table.from_frame(frame, dictionary), spec, model, template=frame)


@validate_arguments
def regress(
    frame: pd.DataFrame,
    formula: str,
    family: str | None = None,
    *,
    m: Count = 20,
    method: str = DEFAULT_MULTIPLE,
    standard_errors: Literal["robust", "model"] = "robust",
    auxiliaries: Sequence[str] | None = None,
    iterations: Count | None = None,
    learners: Mapping[str, str] | None = None,
    predictors: Mapping[str, Sequence[str]] | None = None,
    dictionary: DictionaryLike = None,
    seed: int = 1,
    threads: Count | None = None,
) -> RegressionResult:
    """Fit a regression to a table with missing values, by multiple imputation.

    It imputes the model's variables, using automatically selected auxiliaries, compatibly with
    the model. It assumes that values are missing at random. Roles in the dictionary give
    survey-weighted estimates, and design-based or cluster-robust errors.

    Args:
        frame: The table. It is not modified.
        formula: Such as `np.log(y) ~ x * z + I(age ** 2) + C(site)`, or `Surv(time, died) ~ x`.
            Quote a name that is not an identifier with backticks.
        family: `gaussian`, `binomial`, `poisson` or `cox`. None means `gaussian`, or `cox` for a
            survival response.
        m: The number of imputations.
        method: How each variable is imputed, as in `multiply_impute`.
        standard_errors: `robust` ones stay valid if the model's variance is wrong. `model` gives
            those of `lm`, `glm` and `coxph`, as mice pools them. A survey design overrides both.
        auxiliaries: Columns to impute from, in addition to those that are selected automatically.
        iterations: None runs two chains until they have converged, and thins them. A number
            runs m chains of that many iterations.
        learners: The method for individual variables, as in `multiply_impute`.
        predictors: The predictors of individual variables, as in `multiply_impute`.
        dictionary: A variable dictionary, as a path or a frame.
        seed: The random seed.
        threads: The number of threads. None uses every available core.

    Returns:
        The pooled estimates, and those of the complete cases.

    Example:
        >>> result = bm.regress(frame, "I(sbp > 135) ~ bmi + sex", family="binomial")
        >>> result.table["odds_ratio"].index.tolist()
        ['Intercept', 'bmi', 'sex[T.m]']
    """
    options = {"m": m, "iterations": iterations, "seed": seed}
    options |= drop_none_values(analysis=auxiliaries, learners=learners, predictors=predictors)
    spec, model = parse_imputation_spec(method, options), parse_model(formula, family)
    with use_threads(threads):
        return run_regression(
            Table.from_frame(frame, dictionary), spec, model, standard_errors, frame
        )
