"""The steps of a cross-domain fit."""
