"""What the processor can run. Built with baseline flags, so it is safe to import anywhere."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define CPU_HAS(feature) (__builtin_cpu_supports(feature) != 0)
    #else
    #define CPU_HAS(feature) 0
    #endif
    #define HAS_AVX2 (CPU_HAS("avx2") && CPU_HAS("fma"))
    #define HAS_AVX512 (CPU_HAS("avx512f") && CPU_HAS("avx512dq") && CPU_HAS("avx512vl"))
    """
    bint HAS_AVX2, HAS_AVX512


def instruction_sets():
    """Return the instruction sets that this processor has, fastest first."""
    usable = {"avx512": HAS_AVX512, "avx2": HAS_AVX2, "baseline": True}
    return tuple([name for name in usable if usable[name]])
