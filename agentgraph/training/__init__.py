"""Trainers: each turns a budget of model calls into a graph."""
