name: paper
model: ukb
methods:
- mean
- softimpute
- iterative
oracle:
  subjects: 0
cohort:
  path: null
  id: null
  dictionary: null
  include: null
  exclude: []
  rows: []
  missing_codes: null
  separator: null
  decimal: null
  encoding: null
  header_row: null
  sheet: null
regression:
  formula: null
  family: null
  m: 20
  method: siims
  learners: {}
  predictors: {}
trial:
  replicates: 200
  m: 5
  imputers: []
generator: auto
check: auto
clusters: 4
refine: true
estimation:
  min_subjects: 10
  max_variables: 3000
  min_cluster_size: 2
  max_missing_rate: 0.8
  fdr: 0.05
  auc_tolerance: 0.01
  penalty: null
seed: 1
replicates: 20
subjects: null
mnar: null
softimpute:
  rank:
  - 0.05
  - 0.15
  - 0.3
iterative:
  k:
  - 10
  - 50
  - 150
  selection:
  - correlation
  - missingness
  - mixed
imputers: {}
threads: 1
export:
  format: parquet
  replicates: 1
impute:
  method: auto
  options: {}
  format: parquet
  parts: 1
selection:
  outcome: null
  log: false
  confounders: []
  squared: []
  exclude: []
  minimum: {}
  variables: 15
  max_missing_rate: 0.4
  imputations: 100
siims:
  m: 5
  iterations: 5
  small:
    scenarios:
    - linear
    - nonlinear
    sizes:
    - subjects: 1000
      replicates: 10
    - subjects: 5000
      replicates: 3
  nhanes:
    folder: null
    download: false
    url: https://wwwn.cdc.gov/Nchs/Data/Nhanes/Public/{cycle}/DataFiles/{stem}.xpt
    cycles:
    - 2015
    components:
    - DEMO
    - BMX
    - DR1TOT
    - KIQ_U
    - AUQ
    - BPX
    - BIOPRO
    - CBC
    - HDL
    - GHB
    - PAQ
    - DPQ
    - MCQ
    - HUQ
    - BPQ
    - SLQ
    aliases: {}
    auxiliaries: 100
    scenarios:
    - nhanes
    - outcome
    sizes:
    - subjects: 1000
      replicates: 2
traps:
  replicates: 20
  m: 5
  scenarios:
  - talk
  - skewed
  - curved
  - many_zeros
  - interaction
  - square
  - logistic
  - survival
  - null_category
  - two_units
  - items_and_total
  - weak_among_many
  - needs_auxiliary
  - event_counts
  - grades
  - proportion
  - biomarker
  - two_humps
standin:
  subjects: 5000
  variables:
  - 300
  - 200
  - 160
  - 40
  core:
  - 12
  - 14
  selection:
    outcome: grey_matter_volume
    log: true
    confounders:
    - sex
    - deprivation
    squared:
    - age
