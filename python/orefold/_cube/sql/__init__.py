"""This package answers the queries that the engine's own SQL does not take. docs/architecture.md has an overview."""
