"""A model, and the keys of model.npz."""
