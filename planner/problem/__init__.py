"""What is asked: the reduction, the constraints, and the limits and files of all input."""
