"""`regress`: a linear regression on the same likelihood, samplers and checks as any fit."""
