"""A user's config: its files, its schema, its typed values, and the runs that it stands for."""
