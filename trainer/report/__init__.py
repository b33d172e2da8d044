"""The report beside a model: one self-contained page of held-out results."""
