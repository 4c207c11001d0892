"""What ops are made from. No op is declared here."""
