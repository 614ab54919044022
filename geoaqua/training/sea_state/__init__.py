"""Training and scoring of models that give one answer for a picture, such as its force."""
