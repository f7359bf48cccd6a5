"""Model calls: providers, the call store, and everything that limits spending."""
