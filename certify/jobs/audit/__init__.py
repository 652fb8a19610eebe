"""`sample` and `audit`: whether a change helps, from labels for the rows that it changes."""
