"""What can be said about a problem or a plan: lower bound, conflicts, precision, explanations."""
