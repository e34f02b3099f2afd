# The published run of the traps. The real one needs NHANES 2015-16, in a folder or as a download:
#   envs/run snakemake traps --cores all --configfile config/traps.yaml --config 'siims={nhanes: {download: true}}'
name: traps
traps:
  replicates: 300
