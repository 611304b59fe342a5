"""Penalised likelihoods for classes and counts, by proximal Newton steps on the least-squares solvers."""
