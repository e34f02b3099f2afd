# NHANES 2017-18 (US CDC, public domain), from the Python package `nhanes`.
name: nhanes
cohort:
  path: package:nhanes/combined_data/2017-2018/NHANES_data_2017-2018.tsv
  id: SEQN
  dictionary: project:config/nhanes_dictionary.csv
clusters: 8
replicates: 4
selection:
  outcome: BodyMassIndexKgm2
  log: true
  confounders: [Gender, AgeInYearsAtScreening, RatioOfFamilyIncomeToPoverty]
  squared: [AgeInYearsAtScreening]
  minimum: {AgeInYearsAtScreening: 20}
  exclude: # what defines or measures body size
    - WaistCircumferenceCm
    - WeightKg
    - StandingHeightCm
    - CurrentSelfreportedHeightInches
    - CurrentSelfreportedWeightPounds
