"""Ops on waveforms and spectrograms. They always run as kernels, from csrc/ops/audio."""
