# Memory and run time come from the rules, which estimate them from the data's size and raise
# them on each retry. Give your account and partition with --default-resources.
executor: slurm
jobs: 100
cores: 8 # the maximum for one submission, independent of the login node's core count
retries: 2
latency-wait: 60
# A submission costs seconds, so the jobs of one synthetic dataset are grouped, as are the figures.
groups:
  generate: twin
  correlate: twin
  impute: twin
  oracle: twin
  hide_real: twin
  hide_twin: twin
  dendrogram: exhibits
  categories: exhibits
  variable_missingness: exhibits
  subject_missingness: exhibits
  missingness_matrix: exhibits
  cluster_sizes: exhibits
  auc_path: model_exhibits
  core_best: model_exhibits
  core_chosen: model_exhibits
  parameters: model_exhibits
  variables: model_exhibits
  score: results
  summary: results
  violins: results
  violins_paper: results
  cost: results
  check_scores: check
  check: check
  agreement: check
group-components:
  exhibits: 10
  model_exhibits: 10
