"""The path engine: one driver for every matrix, loss and penalty."""
