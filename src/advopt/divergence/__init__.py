"""Discriminators, and the divergences and statistics that they give."""
