"""How people spell column names and dates. Imports nothing else of the history reader."""
