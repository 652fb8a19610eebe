"""A certificate as a page, in every format, and the screen that all commands print on."""
