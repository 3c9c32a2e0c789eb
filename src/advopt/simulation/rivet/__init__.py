"""Rivet's analyses as the observables of a generator. docs/rivet.md explains them."""
