"""Reads a config, checks it and builds the team that it describes."""
