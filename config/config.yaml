# Every setting, at its default. Your config needs only the settings that differ.

name: null # results/<name>/. Unset: the stem of the cohort or model file, or `default`

cohort: # without `path`: a synthetic example cohort modelled on UK Biobank
  path: null # a table, or a list of tables to join on `id`
  id: null
  dictionary: null # types, categories and missing codes; `blockmiss init` writes one
  include: null # a list of columns; null for all
  exclude: []
  rows: [] # filters, such as {column: age, min: 20} or {column: sex, values: [female]}
  missing_codes: null # `none` says that the table has no undeclared missing codes
  separator: null # this and the following keys are detected from the file unless set
  decimal: null
  encoding: null
  header_row: null
  sheet: null

regression: # the `regression` target: your model, fitted by multiple imputation
  formula: null # such as "ill ~ bmi * sex + age", or "Surv(years, died) ~ bmi + age"
  family: null # one that `blockmiss regress --help` lists; null for gaussian, or cox with Surv()
  m: 20
  method: siims
  standard_errors: robust # HC3; or `model`, as in lm, glm and coxph. A survey design overrides both
  iterations: null # null runs two chains to convergence and thins them; a number runs m chains that long
  auxiliaries: [] # columns to impute from, beside those that are selected automatically
  learners: {} # the method for individual variables, such as {income: pmm}
  predictors: {} # the predictors of individual variables, such as {income: [age, job]}

trial: # the `trial` target: a comparison of imputation methods for that regression
  replicates: 200
  m: 5
  imputers: [] # stochastic methods from `imputers`: each runs m times with new seeds, and is pooled

model: null # simulate with no cohort: a saved model, `ukb`, or `ukb_wide_core` (see ukb/README.md)

generator: auto # `paper` for the built-in sources, `faithful` for your own table
check: auto # the real-data check: true, false, or `auto` for your own table only

clusters: 4 # or `auto`
refine: true # false gives the paper's clusters, from complete linkage alone

estimation:
  min_subjects: 10 # the minimum number of subjects behind any parameter of the model
  max_variables: 3000 # the `faithful` generator and the check sample this many variables from a wider table
  min_cluster_size: 2 # the paper's generator excludes smaller clusters
  max_missing_rate: 0.8 # and clusters with a higher missing rate
  fdr: 0.05 # correlations not significant at this rate count as 0; null keeps them
  auc_tolerance: 0.01 # the core is the sparsest LASSO model within this of the best AUC
  penalty: null # or the LASSO's λ (1 / C), fixed; the paper's is exp(6) = 403.4

seed: 1
replicates: 20
subjects: null # in each synthetic dataset; null for the cohort's count, up to 50,000
mnar: null # a strength, such as 1, adds a mechanism in which blocks depend on their own values

methods: null # those compared; null for [mean, softimpute, iterative, gaussian], with auto for your own table
softimpute:
  rank: [0.05, 0.15, 0.30] # fractions of full rank
iterative:
  k: [10, 50, 150]
  selection: [correlation, missingness, mixed]
oracle: {subjects: 300} # the number of subjects on which the oracle is scored; 0 disables it
imputers: {} # your own, which run beside `methods`

threads: 1 # of an imputation job; many single-threaded jobs use a machine best

export: # the `twins` target
  format: parquet # or csv, tsv, dta, sav, xpt, xlsx
  replicates: 1

impute: # the `filled` target
  method: auto
  options: {}
  format: parquet
  parts: 1 # ranges of rows, each imputed by a separate job into a separate file

selection: # the paper's Table 5, made if there is an outcome
  outcome: null
  log: false # model its logarithm
  confounders: [] # always in the model
  squared: [] # in the model as their squares; list one as a confounder too for both terms
  exclude: [] # variables that are never candidates, such as those that define the outcome
  minimum: {} # lower bounds that select subjects, as in {age: 20}
  variables: 15
  max_missing_rate: 0.4
  imputations: 100

siims: # the `siims` target; config/siims.yaml has more replicates
  m: 5
  iterations: 5
  small:
    scenarios: [linear, nonlinear]
    sizes: [{subjects: 1000, replicates: 10}, {subjects: 5000, replicates: 3}]
  nhanes: # runs if `folder` or `download` is set
    folder: null # the directory of the CDC's .xpt files
    download: false
    url: https://wwwn.cdc.gov/Nchs/Data/Nhanes/Public/{cycle}/DataFiles/{stem}.xpt
    cycles: [2015] # by first year; several are pooled
    components: [DEMO, BMX, DR1TOT, KIQ_U, AUQ, BPX, BIOPRO, CBC, HDL, GHB, PAQ, DPQ, MCQ, HUQ, BPQ, SLQ]
    aliases: {} # another cycle's name for a variable → its name in 2015. 2003 and 2011 need none
    auxiliaries: 100
    scenarios: [nhanes, outcome] # real patterns alone; and with missingness that depends on the outcome
    sizes: [{subjects: 1000, replicates: 2}]

traps: # the `traps` target; with NHANES's files (see above) it adds a real scenario
  replicates: 20
  m: 5
  scenarios: [talk, skewed, curved, many_zeros, interaction, square, logistic, survival, null_category, two_units,
    items_and_total, weak_among_many, needs_auxiliary, event_counts, grades, proportion, biomarker, two_humps]

standin:
  subjects: 5000
  variables: [300, 200, 160, 40] # in clusters 0 to 3
  core: [12, 14] # of clusters 2 and 3
  selection: {outcome: grey_matter_volume, log: true, confounders: [sex, deprivation], squared: [age]}
