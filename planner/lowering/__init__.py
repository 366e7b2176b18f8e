"""Turns a plan's decisions into its program, which has the exact count of cycles and bytes."""
