# NHANES (US CDC), from its public codebooks. Applies to a table with a column that matches `signature`.
signature: 'SEQN|SDMVPSU|SDMVSTRA|RIAGENDR|RIDAGEYR|RIDRETH\d|WT(INT|MEC|SAF)([24]YR|PRP)'
documented_codes: '7+|9+|888+' # refused; don't know; could not obtain
special_codes: '33|55'
weights: WT[A-Z0-9]*(2YR|4YR|PRP|D1|2D|2Y)|WTDRD1|WTDR2D|WTS[A-Z0-9]+
strata: SDMVSTRA
psus: SDMVPSU
documented_nominal: RIDRETH\d|DMD(MARTL|HRMAR)|DR\dEXMER|DR\d(DAY|LANG|MRESP|HELP)
# These record who attended an examination, and so are not filter variables.
attendance: RIDSTATR|RIDEXMON|BMDSTATS|[A-Z]{3}EXSTS|OHD[A-Z]{2}STS|DR\dDRSTZ|DRDINT
