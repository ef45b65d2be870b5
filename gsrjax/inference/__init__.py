"""Estimating parameters from arrays of trials."""
