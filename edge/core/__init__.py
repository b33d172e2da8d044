"""Values and array primitives that every other package shares. It imports none of them."""
