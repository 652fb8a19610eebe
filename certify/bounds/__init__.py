"""Pure mathematics on numbers: no samples, files or printing."""
