"""The estimators: their parameters, and how those map to kernels."""
