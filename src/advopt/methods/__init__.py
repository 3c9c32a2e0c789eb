"""Calibration methods: where events, discriminators and search meet."""
