"""The steps that operations are composed of, each with the bound that docs/bounds.md proves.

A step is evaluated in float64, and its bound covers the errors of that too. All arrays are batches
of matrices. A relative error e is a factor between exp(-e) and exp(e), so such errors add.
"""
