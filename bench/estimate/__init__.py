"""What a job would cost on an H100, from the programs that it compiles to. docs/gpu.md gives the method."""
