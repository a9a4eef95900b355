"""Agents with SB3's verbs: learn, predict, save and load."""
