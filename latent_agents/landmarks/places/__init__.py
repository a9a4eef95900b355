"""The graph of places: landmarks spread over the visited goals, and routes between them."""
