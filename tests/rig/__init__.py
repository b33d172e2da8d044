"""Real parts, started on free loopback ports. The tests and the benchmarks share them."""
