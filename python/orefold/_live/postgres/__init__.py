"""This package serves cubes as read-only tables over PostgreSQL's protocol, version 3.0."""
