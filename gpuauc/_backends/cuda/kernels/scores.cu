// Passes over stored scores. NUMBER is an integer format's type; MANTISSA_BITS is a float's.

__device__ inline double value_of(Key bits) {
#ifdef NUMBER
  return NUMBER(bits);
#elif MANTISSA_BITS == 52
  return __longlong_as_double(bits);
#else
  return widen_float<KEY_WIDTH, MANTISSA_BITS>(bits);
#endif
}

extern "C" __global__ void make_keys(const Key* scores, i64 n, Key* keys) {
  if (i64 i = thread_number(); i < n) keys[i] = key_of(scores[i]);
}

extern "C" __global__ void widen(const Key* scores, i64 n, double* values) {
  if (i64 i = thread_number(); i < n) values[i] = value_of(scores[i]);
}

// `team` neighbouring lanes, a power of two, share a row.
extern "C" __global__ void row_sums(
    const Key* __restrict__ matrix, i64 height, i64 width, i64 row_stride, i64 column_stride,
    i64 team, double* sums) {
  i64 row = thread_number() / team;
  double sum = 0;
  if (row < height) {
#pragma unroll 8
    for (i64 column = lane() & (team - 1); column < width; column += team)
      sum += value_of(matrix[row * row_stride + column * column_stride]);
  }
  for (int step = team / 2; step; step /= 2) sum += __shfl_xor_sync(ALL_LANES, sum, step);
  if (row < height && !(lane() & (team - 1))) sums[row] = sum;
}
