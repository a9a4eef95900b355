"""Offline episodes: in memory, into and out of Minari, and collecting them."""
