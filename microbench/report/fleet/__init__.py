"""One page for many runs: see docs/check.md."""
