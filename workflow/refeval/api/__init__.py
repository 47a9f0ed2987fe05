"""The commands as Python functions. The command line only parses and prints."""
