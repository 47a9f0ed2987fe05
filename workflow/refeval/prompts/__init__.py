"""Turning samples into requests: the prompt, and the very picture that is sent."""
