"""Ready model variants, as TOML files that `--model NAME` finds."""
