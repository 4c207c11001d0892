"""Tables: CSV, JSON Lines, Parquet and Arrow files, and those in memory. They need pyarrow."""
