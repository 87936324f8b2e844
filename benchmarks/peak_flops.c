// Prints the most f32 flops in a second that one core reaches: multiply-adds of
// its widest vectors, which stay in registers. Compile with -O2 -march=native.

#include <stdio.h>
#include <time.h>

#ifdef __AVX512F__
enum { kLanes = 16 };
#else
enum { kLanes = 8 };
#endif
enum { kChains = 12, kRounds = 50000000 };

typedef float Vector __attribute__((vector_size(kLanes * sizeof(float))));

int main(void) {
  volatile float half = 0.5F;
  Vector factor = (Vector){0} + half, sums[kChains];
  for (int chain = 0; chain < kChains; ++chain)
    sums[chain] = factor + (float)chain;
  clock_t start = clock();
  for (int round = 0; round < kRounds; ++round)
#pragma unroll
    for (int chain = 0; chain < kChains; ++chain)
      sums[chain] = sums[chain] * factor + factor;
  for (int chain = 0; chain < kChains; ++chain)
    for (int lane = 0; lane < kLanes; ++lane)
      half += sums[chain][lane];
  double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
  printf("%g\n", 2.0 * kLanes * kChains * kRounds / seconds);
  return 0;
}
