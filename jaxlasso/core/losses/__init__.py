"""The losses. Each file holds all that is particular to one family of responses."""
