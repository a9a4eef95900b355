"""L3P: DDPG with hindsight replay that also learns landmarks."""
