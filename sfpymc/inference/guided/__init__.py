"""A sampler that spends one evaluation on each draw, guided by a cheap copy of the posterior."""
