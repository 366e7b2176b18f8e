"""Formulas as users write them: traced from NumPy functions, parsed from text, or read from a file."""
