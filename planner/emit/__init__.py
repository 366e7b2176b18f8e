"""Writes a schedule as text for an engineer: a file per back end."""
