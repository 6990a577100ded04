"""Figures and HTML reports. This package draws; it computes nothing."""
