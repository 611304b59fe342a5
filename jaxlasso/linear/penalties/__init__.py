"""Penalties: the elastic net, and the refits that turn its solution into another penalty's."""
