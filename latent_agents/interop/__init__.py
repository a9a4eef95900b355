"""Meeting other people's envs and agents: batching, arrival, normalisation and SB3 zips."""
