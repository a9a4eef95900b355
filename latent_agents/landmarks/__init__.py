"""The landmark pipeline: reachability, choice of nodes, graph search, following a route."""
