"""What every layer needs: errors, names, notes and provenance."""
