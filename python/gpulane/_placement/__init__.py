"""Reservations of GPU memory, which unrelated processes share through a folder."""
