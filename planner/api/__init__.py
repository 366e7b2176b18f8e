"""Plans, and the functions that users call to get them."""
