"""JIT compilation, SIMD, random numbers and data structures, independent of the feed model."""
