"""The No-U-Turn sampler, which `fit` uses by default."""
