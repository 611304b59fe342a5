"""Published experiments, simulated designs and sweeps."""
