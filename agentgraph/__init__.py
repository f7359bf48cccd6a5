"""Learn who should talk to whom in a team of LLM agents."""
