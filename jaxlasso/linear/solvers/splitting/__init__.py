"""A block of points at once by operator splitting (relaxed Douglas-Rachford, or ADMM): every step is matrix products.

The penalty sits in an elementwise step, so one factorisation serves many points, whatever their supports. The steps are
in float32, but only ever work on corrections to a float64 gradient, so the result converges in float64 and stops on a
float64 gap. On ill-conditioned data it is slow, and gives up so that an exact solver can take over.

`shrinkage` and `smooth` are the two halves of a step, `block` takes the steps, and `path` goes from block to block.
"""
