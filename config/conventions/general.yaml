# Conventions that hold in any table. Every pattern matches a whole string, in any letter case.
# Column names are also matched in snake case, so `patient_id` covers `PatientID` and `patient.id`.

# Customary missing codes, such as 9, 77, 998, 99.9, -1 and -999.
missing_codes: '-?(7+|8+|9+|9+[678])|-?9+\.9+|-[1-6]|-66+'
# Customary codes of special answers, such as 91 for "other" and 666 for "every day".
special_codes: '9+[15]|66+|111+|222+|333+|444+|555+'

ids: '(.*_)?id|[pe]id|u?subjid|seqn|unnamed_0'
# A repeated value in one of these identifies a subject with several rows.
subject_ids: '(id_)?(subj(ect)?|patient|pat|participant|person|respondent|individual|animal)_?(id|no|nr|num|number|code)|id_(subject|patient|participant|person)|id|usubjid|seqn|eid'
# These need other columns to be correlated within their groups.
possible_subject_ids: 'subj(ect)?|patient|participant|person|respondent|individual|child|animal|mouse|rat|mrn|[psu]id|ptid|(record|study|case|child)id'

weights: '(p|d|samp|sampling|survey|svy|design|raked|raking|poststrat(ification)?)_?(weight|wgt|wght|wt)s?|perwt|pspwght|llcpwt'
# These can also be the weight of a body or a specimen, so their values decide.
possible_weights: '(sample|final|person|household|hh|analysis|analytic|base|pop(ulation)?)_?(weight|wgt|wght|wt)s?|wgts?|wghts?|weights|sw'
unqualified_weights: 'weight|wt|w'
strata: '((survey|svy|design|sampling|var)_?)?strat(um|a)(_?id)?'
psus: '((survey|svy|var)_?)?psu(_?id)?'

nominal: '((study|assessment|birth|home)_)?(site|cent(re|er)|clinic|region|state|country|birthplace|race|ethnicity|marital|occupation|zip|postcode)(_?(code|id|status))?'
dates: '(?!.*to_date)((.*_)?(date|datum|dob)(\d*|_.*)|(birth|death|visit|start|end|exam|entry|exit)date|geburtsdatum|born)'

# Phrases in a value label that mark a value as missing, and as not applicable.
missing_words: missing|refused?|unknown|do ?n[o'’]t know|not known|no answer|prefer not to (answer|say)|not (stated|reported|recorded|ascertained)
inapplicable_words: not applicable|inapplicable|does not apply|legitimate skip
# The levels of a binary text response that are the event, and those that are not.
event_words: y|yes|true|dead|died|death|deceased|case|event|positive|ill|present
no_event_words: n|no|false|alive|living|survived|censored|control|negative|healthy|absent|none
