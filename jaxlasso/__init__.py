"""Honest model selection for sparse regression."""
