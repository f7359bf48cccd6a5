"""The default trainer: learn how each agent behaves, then search graphs without calling any."""
