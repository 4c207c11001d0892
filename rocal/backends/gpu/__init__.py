"""The GPU back end, over a HIP or a CUDA driver."""
