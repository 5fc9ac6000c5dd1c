"""A deterministic simulator of the world around the daemon. docs/reliability.md says how to run it."""
