"""This package converts arrays, tables and files into what the engine reads."""
