"""The Gymnasium environments, with their rewards and rendering."""
