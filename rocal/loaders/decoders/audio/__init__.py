"""Audio. Threads decode what libsndfile reads, and the video workers decode the rest."""
