"""What a reader gets: tables, comparisons, the page, the viewer, exports and trackers."""
