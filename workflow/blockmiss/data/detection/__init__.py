"""Automatic decisions about a table: missing codes, skip patterns, roles and identities."""
