"""The screened adaptive elastic net on many tables at once: every fold of every table is a lane of one launch."""
