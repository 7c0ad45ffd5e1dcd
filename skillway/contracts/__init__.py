"""Contracts, routes, results and errors: plain values, no I/O."""
