"""Reading the explicit maps and the callables that a model names."""
