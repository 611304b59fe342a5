"""The solvers. Each is `solve(problem, terms, path, limits, start, slots)`, a pure JAX function of one lane.

It solves the path's points in order, each from the one before and the first from `start`. `slots` is the most
non-zero coefficients that a solver with an inverse has room for. None of them certifies its own result.
"""
