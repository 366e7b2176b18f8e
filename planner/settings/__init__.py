"""The settings that flags, the columns of a list and sweeps share, and the problem that they describe."""
