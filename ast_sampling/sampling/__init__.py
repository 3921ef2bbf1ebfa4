"""The samplers, and the processor that turns their paths into samples."""
