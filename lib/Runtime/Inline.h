//===- Inline.h - Functions that every kind of loop can call ----*- C++ -*-===//

#ifndef SERRATE_LIB_RUNTIME_INLINE_H
#define SERRATE_LIB_RUNTIME_INLINE_H

// Inlining gives shared code the instruction set of the loop that calls it.
#define SERRATE_ALWAYS_INLINE __attribute__((always_inline))
#ifdef __CUDACC__
#define SERRATE_SHARED __host__ __device__ __forceinline__
#else
#define SERRATE_SHARED SERRATE_ALWAYS_INLINE inline
#endif

#endif // SERRATE_LIB_RUNTIME_INLINE_H
