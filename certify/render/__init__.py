"""What each job other than `check` and `audit` prints."""
