"""What every package may use: errors, limits, text, progress and workers."""
