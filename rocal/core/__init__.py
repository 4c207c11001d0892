"""The pipeline itself, without rocAL's calls: its settings, position and saved state. Internal."""
