"""Each command's options and checks. A command imports its work late, so that `--help` is quick."""
