# The published run of the talk's small study:
#   envs/run snakemake siims --cores all --configfile config/siims.yaml
name: siims
siims:
  small:
    sizes: [{subjects: 1000, replicates: 100}, {subjects: 5000, replicates: 20}]
