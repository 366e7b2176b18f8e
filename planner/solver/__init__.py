"""The CP-SAT model that chooses a plan's stages."""
