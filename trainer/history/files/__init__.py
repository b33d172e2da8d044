"""From bytes to one table of text cells."""
