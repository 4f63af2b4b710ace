"""The maths, on NumPy, SciPy, Numba and Arrow arrays."""
