"""The model file: its manifest, the features it is fed, and running it."""
