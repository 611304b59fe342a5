"""The steps around the solver in a round: choose a working set, pose its problem, check all columns, and measure.

Each is a pure function of a batch of lanes, in NumPy or JAX. Every array has the lanes first, which the shapes in
comments leave out. A coordinate is one predictor's coefficient of one column, numbered predictor by predictor.
"""
