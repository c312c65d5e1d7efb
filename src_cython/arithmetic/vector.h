/* The vector type and the few builtins that Cython cannot spell. The logic is in the .pxi files. */
#if defined(__AVX512F__)
#include <immintrin.h>
#define LANES 8
#define TILE 5
#define EACH_LANE(f, d) f(0, d), f(1, d), f(2, d), f(3, d), f(4, d), f(5, d), f(6, d), f(7, d)
#define vector_fma _mm512_fmadd_pd
#define widen(p) _mm512_cvtps_pd(_mm256_loadu_ps(p))
#define OUTER_PANELS 3
#define single_mul_add _mm512_fmadd_ps
#define low_singles(v) _mm512_cvtps_pd(_mm512_castps512_ps256(v))
#define high_singles(v) _mm512_cvtps_pd(_mm512_extractf32x8_ps(v, 1))
#define store_singles(p, v) _mm256_storeu_ps(p, _mm512_cvtpd_ps(v))
#elif defined(__AVX2__)
#include <immintrin.h>
#define LANES 4
#define TILE 3
#define EACH_LANE(f, d) f(0, d), f(1, d), f(2, d), f(3, d)
#define vector_fma _mm256_fmadd_pd
#define widen(p) _mm256_cvtps_pd(_mm_loadu_ps(p))
#define OUTER_PANELS 3
#define single_mul_add _mm256_fmadd_ps
#define low_singles(v) _mm256_cvtps_pd(_mm256_castps256_ps128(v))
#define high_singles(v) _mm256_cvtps_pd(_mm256_extractf128_ps(v, 1))
#define store_singles(p, v) _mm_storeu_ps(p, _mm256_cvtpd_ps(v))
#else
#define LANES 2
#define TILE 3
#define EACH_LANE(f, d) f(0, d), f(1, d)
#define vector_fma(a, b, c) ((vec){fma((a)[0], (b)[0], (c)[0]), fma((a)[1], (b)[1], (c)[1])})
#define widen convert
#define OUTER_PANELS 4
#define single_mul_add(a, b, c) ((a) * (b) + (c))
#define low_singles(v) ((vec){(v)[0], (v)[1]})
#define high_singles(v) ((vec){(v)[2], (v)[3]})
#define store_singles(p, v) ((p)[0] = (v)[0], (p)[1] = (v)[1])
#endif
#if defined(__FMA__) || defined(__aarch64__)
#define mul_add vector_fma
#else
#define mul_add(a, b, c) ((a) * (b) + (c))
#endif

typedef double vec __attribute__((vector_size(8 * LANES), aligned(8)));
typedef float singles __attribute__((vector_size(8 * LANES), aligned(4)));
typedef long long bits __attribute__((vector_size(8 * LANES), aligned(8)));

#define lanes_of(v) ((double *)&(v))
#define splat(x) ((double)(x) - (vec){0})
#define single_splat(x) ((float)(x) - (singles){0})
#define ITEM(i, p) (double)(p)[i]
#define convert(p) ((vec){EACH_LANE(ITEM, p)})
#define keep_where_nonzero(v, flag) ((vec)((bits)(v) & (bits)((flag) != 0)))
#define keep_where_less(v, a, b) ((vec)((bits)(v) & (bits)((a) < (b))))
#define zero_where_nan(v, probe) ((vec)((bits)(v) & (bits)((probe) == (probe))))
#if defined(__AVX2__)
#define keep_in_register(v) __asm__("" : "+v"(v))
#else
#define keep_in_register(v)
#endif
#define prefetch(p) __builtin_prefetch(p, 0, 2)
#define prefetch_near(p) __builtin_prefetch(p, 0, 3)

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (bits){__VA_ARGS__})
#endif
#define LOW_LANE(i, d) ((i & d ? LANES + i - d : i) % (2 * LANES))
#define HIGH_LANE(i, d) ((i & d ? LANES + i : i + d) % (2 * LANES))
#define interleave_low(a, b, d) SHUFFLE(a, b, EACH_LANE(LOW_LANE, d))
#define interleave_high(a, b, d) SHUFFLE(a, b, EACH_LANE(HIGH_LANE, d))

/* A tile stays in registers only if its function is inlined where its size is a constant. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))
