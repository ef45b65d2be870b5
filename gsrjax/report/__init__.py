"""Plots, and the files that a fit is written to."""
