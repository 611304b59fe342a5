"""Published experiments and simulated designs."""
