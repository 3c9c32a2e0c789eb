"""Pythia 8 as a simulator, and observables for its events."""
