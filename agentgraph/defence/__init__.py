"""Defences of a running team: the plug-in seam, the monitor, and the guard that answers tasks under one."""
