"""Calling simulators, and counting and storing what they return. NumPy only: workers import this."""
