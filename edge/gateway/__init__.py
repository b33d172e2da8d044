"""The shell around the engine. It alone owns the socket, the clock, the disk and signals."""
