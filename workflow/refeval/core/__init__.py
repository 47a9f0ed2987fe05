"""What every stage shares: records, geometry, images, limits and errors."""
