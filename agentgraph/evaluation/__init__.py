"""Baselines and robustness trials."""
