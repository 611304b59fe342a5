"""Kernels for boosted trees."""
