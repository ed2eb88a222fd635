"""Finds which results are missing, and spreads their computing over dask."""
