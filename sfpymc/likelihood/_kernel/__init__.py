"""The compiled code that sums the likelihood over quadrature nodes.

`layout` says how the kernel's arrays are arranged. No code outside this package indexes them: it
goes through `Rule` and `Plan` in `rule`, through `quantiles.transform`, or through the PyTensor Op
in `op`.

To read the compiled code, start at the bottom: `lanes` (eight numbers at once), `special`,
`scores` (one variable), `placing` (its nodes), `copula` (the sum over nodes), `galaxy`,
`quiescent` and `loop`.
"""
