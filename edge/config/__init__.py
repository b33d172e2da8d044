"""The TOML config. It is read once, into frozen objects that check themselves."""
