"""L3P as published, MSS, SORB and SGM, for comparison with the default planner."""
