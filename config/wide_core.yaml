# The paper's study with wider correlations between the core and the blocks. See ukb/README.md.
name: wide_core
model: ukb_wide_core
replicates: 3
methods: [mean, iterative]
iterative: {k: [50, 150], selection: [mixed]}
oracle: {subjects: 0}
