"""Training samples for whitecap models, composed from real pictures of the sea."""
