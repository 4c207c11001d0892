"""Empty, as in rocAL, whose scripts import it."""
