"""What the trainer's commands share for output: atomic writes, CSV, and progress lines."""
