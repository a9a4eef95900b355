"""What every learner shares: the update step, seeding, and small networks."""
