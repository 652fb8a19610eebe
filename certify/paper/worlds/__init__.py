"""Every statement, against distributions whose truth is known. See docs/paper.md."""
