"""What several test files share: a chat server, a project folder and small data sets."""
