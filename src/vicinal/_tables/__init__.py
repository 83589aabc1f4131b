"""Raw tables as weighted numeric columns, the models over them, and their files."""
