"""Hierarchical Bayesian inference, and gsrjax models as NumPyro distributions."""
