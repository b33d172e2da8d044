"""Output files and progress lines."""
