"""One file of handlers for each family of statements. `dispatch.execute` picks among them."""
