"""Which tasks are worth training on."""
