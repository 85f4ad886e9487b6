"""Making a preset of a model in a provider's catalogue, and adding it to payonce.toml."""
