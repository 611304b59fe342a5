"""Vocabulary shared by every layer."""
