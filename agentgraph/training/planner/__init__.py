"""The default trainer. Models of the agents propose programs, and real rollouts decide between them."""
