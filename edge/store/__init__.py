"""What the gateway keeps on disk: facts in plain tables, and a checkpoint with its journal."""
