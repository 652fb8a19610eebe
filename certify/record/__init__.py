"""Every stored struct. Their fields are the JSON; nothing here calculates."""
