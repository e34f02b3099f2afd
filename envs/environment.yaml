# For clusters whose glibc is older than 2.28. From the project's root:
#   conda env create --file envs/environment.yaml && conda activate blockmiss
name: blockmiss
channels: [conda-forge, nodefaults]
dependencies:
  - python 3.14.*
  - formulaic >=1.2
  - matplotlib-base >=3.11
  - numba >=0.68
  - numpy >=2.5
  - pandas >=3.1
  - pip
  - psutil >=7.2
  - pyarrow >=27.0
  - pyreadstat >=1.3.3
  - python-calamine >=0.12
  - scikit-learn >=1.10
  - scipy >=1.18
  - statsmodels >=0.15
  - pip:
      - --editable ..
