"""What each column is, and the way from a table to arrays and back."""
