"""Runtime support for the engines: JIT compilation, SIMD, threads and progress reporting."""
