"""The learning algorithms, and the recipes that configure them."""
