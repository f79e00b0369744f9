"""Arrays, tables and files, made into what the engine reads."""
