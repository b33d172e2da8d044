"""`inspect --broker`: what a broker carries, and a config that would read it."""
