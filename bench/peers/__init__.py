"""The other libraries, each set up to run the same nested CV of elastic-net paths."""
