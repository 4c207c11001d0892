"""Where samples come from: the sampler, the readers and the decoders. Internal."""
