"""Reading each benchmark's own files into samples."""
