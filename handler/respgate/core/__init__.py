"""The neutral model that every other layer speaks."""
