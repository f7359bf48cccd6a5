"""Configs, run folders and the workflows that fill them."""
