"""Will it work? Measures, the verdict and the reports."""
