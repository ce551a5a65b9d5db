"""Checks, side by side with other tools and with hand-written SQL. docs/performance.md has the figures."""
