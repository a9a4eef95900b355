"""The Decision Transformer: a baseline, and the decoder of CLaP."""
