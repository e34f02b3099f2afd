# The published run of the talk's NHANES study. Allow downloads, or name a folder of the CDC's files:
#   envs/run snakemake siims --cores all --configfile config/siims_nhanes.yaml --config 'siims={nhanes: {download: true}}'
name: siims_nhanes
siims:
  m: 3 # and not 5 and 5, as in the small study: even so the run takes 2.4 core-hours
  iterations: 3
  nhanes:
    cycles: [2003, 2011, 2015]
    components: [DEMO, BMX, DR1TOT, KIQ_U, AUQ, BPX, BIOPRO, CBC, HDL, GHB, PAQ, MCQ, HUQ, BPQ]
    auxiliaries: 30
    sizes: [{subjects: 1000, replicates: 100}]
