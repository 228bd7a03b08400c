# From the checkout: micromamba create -f environment.yml   (or conda env create)
name: advrepro
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - jupyterlab
  - matplotlib-base=3.11.2
  - nbval=0.11.0
  - numpy=2.4.6
  - papermill
  - scikit-learn=1.9.1
  - scipy=1.17.1
  - pip
  # The test extra pins the rest of what stored outputs depend on (cvxpy, HiGHS, numba, pandas,
  # seaborn and XGBoost), so that conda and pip users get the same numbers.
  - pip:
      - .[test]
