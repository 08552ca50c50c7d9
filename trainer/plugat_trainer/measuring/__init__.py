"""Calibrating and measuring a plugin on held-out rows."""
