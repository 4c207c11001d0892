"""What a graph is made of: nodes, edges, actions and moves. It knows no particular op. Internal."""
