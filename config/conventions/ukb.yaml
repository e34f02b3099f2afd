# UK Biobank, from its public data showcase. Applies to a table with a column that matches `signature`.
signature: 'f\.eid|\d+-\d+\.\d+|f\.\d+\.\d+\.\d+|p\d+_i\d+(_a\d+)?|[ns]_\d+_\d+_\d+'
documented_codes: '-1|-3|-121|-818' # do not know, or prefer not to answer
answer_codes: '-7|-10' # none of the above; less than one
documented_nominal: (f\.|p|n_)?(54|21000)([-._].*)? # assessment centre; ethnic background
