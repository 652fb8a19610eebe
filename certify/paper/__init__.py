"""The paper's parameters, and the simulations that check its statements."""
