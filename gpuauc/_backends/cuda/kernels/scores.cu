// Passes over stored scores.

extern "C" __global__ void make_keys(const Key* scores, i64 n, Key* keys) {
  if (i64 i = thread_number(); i < n) keys[i] = key_of(scores[i]);
}

extern "C" __global__ void widen(const Key* scores, i64 n, double* values) {
  if (i64 i = thread_number(); i < n) values[i] = value_of(scores[i]);
}

// `team` neighbouring lanes, a power of two, share a row.
extern "C" __global__ void row_sums(
    const Key* __restrict__ matrix, i64 height, i64 width, i64 row_stride, i64 column_stride,
    i64 team, double tolerance, double* sums, u64* is_any_off) {
  i64 row = thread_number() / team;
  double sum = 0;
  if (row < height) {
#pragma unroll 8
    for (i64 column = lane() & (team - 1); column < width; column += team)
      sum += value_of(matrix[row * row_stride + column * column_stride]);
  }
  for (int step = team / 2; step; step /= 2) sum += __shfl_xor_sync(ALL_LANES, sum, step);
  if (row >= height || lane() & (team - 1)) return;
  sums[row] = sum;
  if (!(fabs(sum - 1) <= tolerance)) *is_any_off = 1;
}
