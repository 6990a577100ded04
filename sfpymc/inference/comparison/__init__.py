"""Comparing fits by leave-one-out, and measuring how much a fit owes to its priors."""
