"""The compiled code that sums the likelihood over quadrature nodes.

`layout` says how the kernel's arrays are arranged. No code outside this package indexes them: it
goes through `Rule` and `Plan` in `rule`, through `quantiles.transform` or `given.integrate`, or
through the PyTensor Op in `op`.

To read the compiled code, start at the bottom: `lanes` (eight numbers at once), `special`,
`scores` (one variable), `responses`, `placing` and `moving` (its nodes). Up to three entries are
summed exactly, by `copula` and `galaxy`. More entries, and Gaussian ones, go through `gaussian`,
`propagation`, `correction` and `batches`, and `sampling` checks them. `quiescent` and `loop` join
it all.
"""
