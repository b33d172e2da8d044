"""The demo: the real commands, as child processes, and a view of what they publish."""
