"""Data sets whose samples are clips of videos."""
