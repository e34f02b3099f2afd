"""A plasmode simulation that compares missing-data methods for the user's regression."""
