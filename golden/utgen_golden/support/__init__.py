"""What every package needs: errors, progress, limits, and output that is written whole."""
