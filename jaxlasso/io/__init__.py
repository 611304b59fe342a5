"""Reading tables; saving and loading models."""
