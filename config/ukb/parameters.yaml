# Radosavljević, Smith and Nichols: Tables 1-4, with further digits from their analysis notebook.
subjects: 46471
shared_core: 19 # variables in the core sets of both cluster 2 and cluster 3
clusters:
  0: {variables: 14685, binary: 13458, structured_rate: 0.0, alpha: 0.0378, beta: 4.162}
  1: {variables: 6805, binary: 371, structured_rate: 0.58, alpha: 4.136, beta: 0.914}
  2: {variables: 2143, binary: 131, structured_rate: 0.26, alpha: 6.0, beta: 4.571, auc: 0.7066, core: 67}
  3: {variables: 238, binary: 3, structured_rate: 0.29, alpha: 0.438, beta: 4.449, auc: 0.8567, core: 83}
