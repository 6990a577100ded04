"""The likelihood for marginals of any kind. It is slower than that of the compiled families.

- `marginals` gives a distribution's normal scores, density and quantiles, in NumPy.
- `population` joins one for each variable, with the copula and the zeros.
- `nodes` places nodes for them, anew at every evaluation.
- `integral` sums over the nodes with the kernel, differentiates that sum, and checks it.
- `op` puts it in a PyTensor graph.
"""
