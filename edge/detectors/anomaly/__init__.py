"""Each machine's learned normal, which needs no recorded failure."""
