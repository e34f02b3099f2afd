# The Gaussian copula and the oracle, on the first five twins of the paper's study.
name: paper_gaussian
model: ukb
replicates: 5
methods: [mean, iterative, gaussian]
iterative: {k: [150], selection: [mixed]}
oracle: {subjects: 300}
