"""Small networks: their inputs, their layers, and the distances that they estimate."""
