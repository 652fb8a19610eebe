"""`plan`: the rows and shots that a requirement needs."""
