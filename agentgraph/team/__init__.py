"""Agents, their roles and attackers, and how a team answers a task."""
