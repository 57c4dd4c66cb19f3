- id: nbflow-check
  name: nbflow check
  description: Finds mistakes in workflow notebooks without running them.
  entry: nbflow check
  language: python
  files: \.ipynb$
