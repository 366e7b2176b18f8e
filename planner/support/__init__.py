"""Row tables, intervals, files, limits and errors: what every other package builds on."""
