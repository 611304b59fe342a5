"""From lanes to batches: devices, memory budget, padding and compilation."""
