"""Rules that pick stages without a search: PopLibs' own, the textbook ones, and the user's."""
