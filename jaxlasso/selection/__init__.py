"""Splits, rules, scores and the three verbs."""
