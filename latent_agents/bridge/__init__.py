"""Brownian bridges in a learned latent space."""
