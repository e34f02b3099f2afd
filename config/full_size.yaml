# A synthetic stand-in with UK Biobank's 46,471 × 23,871 cells, for the `analysis` target.
name: full_size
standin:
  subjects: 46471
  variables: [14685, 6805, 2143, 238]
  core: [67, 83]
