"""Measuring, tuning and explaining results."""
