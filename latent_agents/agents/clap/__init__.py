"""CLaP: a Decision Transformer that follows a latent Brownian bridge."""
