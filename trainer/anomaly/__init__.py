"""A model of normal behaviour, from a history with no labels."""
