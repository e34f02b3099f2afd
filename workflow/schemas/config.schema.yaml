$schema: https://json-schema.org/draft/2020-12/schema
description: The settings that config/config.yaml explains.
type: object
additionalProperties: false

$defs:
  count: {type: integer, minimum: 1}
  fraction: {type: number, minimum: 0, maximum: 1}
  optional_string: {type: [string, "null"], minLength: 1}
  identifier: {type: string, pattern: '^\w[\w.-]*$'}
  columns: {type: array, items: {type: string}}
  sizes:
    type: array
    minItems: 1
    items:
      type: object
      additionalProperties: false
      required: [subjects, replicates]
      properties: {subjects: {type: integer, minimum: 100}, replicates: {$ref: "#/$defs/count"}}

properties:
  name: {type: [string, "null"], pattern: '^(?!published$)\w[\w.-]*$'}
  cohort:
    type: object
    additionalProperties: false
    properties:
      path: {type: [string, array, "null"], items: {type: string}, minItems: 1, uniqueItems: true}
      id: {$ref: "#/$defs/optional_string"}
      dictionary: {$ref: "#/$defs/optional_string"}
      include: {type: [array, "null"], items: {type: string}, minItems: 1}
      exclude: {$ref: "#/$defs/columns"}
      rows:
        type: array
        items:
          type: object
          additionalProperties: false
          required: [column]
          minProperties: 2
          properties:
            column: {type: string}
            values: {type: array, items: {type: [string, number]}, minItems: 1}
            min: {type: number}
            max: {type: number}
      missing_codes: {enum: [none, null]}
      separator: {type: [string, "null"], minLength: 1, maxLength: 1}
      decimal: {enum: [".", ",", null]}
      encoding: {$ref: "#/$defs/optional_string"}
      header_row: {type: [integer, "null"], minimum: 1}
      sheet: {$ref: "#/$defs/optional_string"}
  regression:
    type: object
    additionalProperties: false
    properties:
      formula: {$ref: "#/$defs/optional_string"}
      family: {$ref: "#/$defs/optional_string"} # a key of blockmiss.families.FAMILIES
      m: {type: integer, minimum: 2}
      method: {$ref: "#/$defs/identifier"}
      standard_errors: {enum: [robust, model]}
      iterations: {type: [integer, "null"], minimum: 1}
      auxiliaries: {$ref: "#/$defs/columns"}
      learners: {type: object, additionalProperties: {$ref: "#/$defs/identifier"}}
      predictors: {type: object, additionalProperties: {$ref: "#/$defs/columns"}}
  model: {$ref: "#/$defs/optional_string"}
  generator: {enum: [auto, paper, faithful]}
  check: {enum: [auto, true, false]}
  clusters: {type: [integer, string], minimum: 1, pattern: "^auto$"}
  refine: {type: boolean}
  estimation:
    type: object
    additionalProperties: false
    properties:
      min_subjects: {type: integer, minimum: 3}
      max_variables: {type: integer, minimum: 2}
      min_cluster_size: {$ref: "#/$defs/count"}
      max_missing_rate: {$ref: "#/$defs/fraction"}
      fdr: {type: [number, "null"], exclusiveMinimum: 0, maximum: 1}
      auc_tolerance: {$ref: "#/$defs/fraction"}
      penalty: {type: [number, "null"], exclusiveMinimum: 0}
  seed: {type: integer}
  replicates: {$ref: "#/$defs/count"}
  subjects: {type: [integer, "null"], minimum: 20}
  mnar: {type: [number, "null"]}
  methods: {type: [array, "null"], items: {$ref: "#/$defs/identifier"}, minItems: 1, uniqueItems: true}
  softimpute:
    type: object
    additionalProperties: false
    properties:
      rank:
        {type: array, items: {type: number, exclusiveMinimum: 0, maximum: 1}, minItems: 1, uniqueItems: true}
  iterative:
    type: object
    additionalProperties: false
    properties:
      k: {type: array, items: {$ref: "#/$defs/count"}, minItems: 1, uniqueItems: true}
      selection:
        {type: array, items: {enum: [correlation, missingness, mixed]}, minItems: 1, uniqueItems: true}
  oracle:
    type: object
    additionalProperties: false
    properties:
      subjects: {type: integer, minimum: 0, maximum: 2000}
  imputers:
    type: object
    propertyNames: {$ref: "#/$defs/identifier"}
    additionalProperties:
      type: object
      additionalProperties: false
      properties:
        python: {type: string, pattern: '^[\w.]+(:[\w.]+)?$'}
        command: {type: array, items: {type: string}, minItems: 1}
        grid:
          type: object
          propertyNames: {type: string, pattern: '^\w+$'}
          additionalProperties: {type: array, minItems: 1, uniqueItems: true}
  threads: {$ref: "#/$defs/count"}
  export:
    type: object
    additionalProperties: false
    properties:
      format: {enum: [parquet, csv, tsv, dta, sav, xpt, xlsx]}
      replicates: {$ref: "#/$defs/count"}
  impute:
    type: object
    additionalProperties: false
    properties:
      method: {$ref: "#/$defs/identifier"}
      options: {type: object}
      format: {enum: [parquet, csv, tsv, xlsx, dta, sav, xpt]}
      parts: {$ref: "#/$defs/count"}
  selection:
    type: object
    additionalProperties: false
    properties:
      outcome: {$ref: "#/$defs/optional_string"}
      log: {type: boolean}
      confounders: {$ref: "#/$defs/columns"}
      squared: {$ref: "#/$defs/columns"}
      exclude: {$ref: "#/$defs/columns"}
      minimum: {type: object, additionalProperties: {type: number}}
      variables: {$ref: "#/$defs/count"}
      max_missing_rate: {$ref: "#/$defs/fraction"}
      imputations: {type: integer, minimum: 2}
  trial:
    type: object
    additionalProperties: false
    properties:
      replicates: {type: integer, minimum: 2}
      m: {type: integer, minimum: 2}
      imputers: {type: array, items: {type: string}, uniqueItems: true}
  traps:
    type: object
    additionalProperties: false
    properties:
      replicates: {type: integer, minimum: 2}
      m: {type: integer, minimum: 2}
      scenarios:
        type: array
        uniqueItems: true
        items:
          enum: [talk, skewed, curved, many_zeros, interaction, square, logistic, survival, null_category, two_units,
            items_and_total, weak_among_many, needs_auxiliary, event_counts, grades, proportion, biomarker, two_humps]
  siims:
    type: object
    additionalProperties: false
    properties:
      m: {type: integer, minimum: 2}
      iterations: {$ref: "#/$defs/count"}
      small:
        type: object
        additionalProperties: false
        properties:
          scenarios: {type: array, items: {enum: [linear, nonlinear]}, minItems: 1, uniqueItems: true}
          sizes: {$ref: "#/$defs/sizes"}
      nhanes:
        type: object
        additionalProperties: false
        properties:
          folder: {$ref: "#/$defs/optional_string"}
          download: {type: boolean}
          url: {type: string, pattern: "^https?://"}
          cycles:
            type: array
            items: {type: integer, minimum: 1999, not: {multipleOf: 2}}
            minItems: 1
            uniqueItems: true
          components: {type: array, items: {type: string, pattern: '^\w+$'}, minItems: 1, uniqueItems: true}
          aliases: {type: object, additionalProperties: {type: string}}
          auxiliaries: {type: integer, minimum: 3}
          scenarios: {type: array, items: {enum: [nhanes, outcome]}, minItems: 1, uniqueItems: true}
          sizes: {$ref: "#/$defs/sizes"}
  standin:
    type: object
    additionalProperties: false
    properties:
      subjects: {type: integer, minimum: 100}
      variables: {type: array, items: {type: integer, minimum: 5}, minItems: 4, maxItems: 4}
      core: {type: array, items: {$ref: "#/$defs/count"}, minItems: 2, maxItems: 2}
      selection: {$ref: "#/properties/selection"}
