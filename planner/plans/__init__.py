"""From decisions to a counted program and its schedule, and the plan that users get."""
