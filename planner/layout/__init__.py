"""Where the input starts and where the result must end, as boxes and ranges on tiles."""
