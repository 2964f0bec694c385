// The definition of the AUC, for inputs so small that a sort's launches would take longer.

struct Pairs { u64 twice_u, pos, neg, is_suspect; };

// A block compares the positives of one tile of rows with the negatives of another.
extern "C" __global__ void compare_all_pairs(
    const Key* scores, i64 stride, const u8* roles, i64 n, Pairs* totals) {
  __shared__ Key keys[2][THREADS];  // by role
  __shared__ u32 counts[2], twice_u;
  if (!threadIdx.x) counts[NEGATIVE] = counts[POSITIVE] = twice_u = 0;
  __syncthreads();
  u32 tiles = (n + THREADS - 1) / THREADS, tile_of[2] = {blockIdx.x % tiles, blockIdx.x / tiles};
#pragma unroll
  for (int role = NEGATIVE; role <= POSITIVE; role++) {
    i64 i = tile_of[role] * THREADS + threadIdx.x;
    if (i >= n) continue;
    Key bits = scores[i * stride];
    if (is_suspect(bits, roles[i])) totals->is_suspect = 1;
    if (roles[i] == role) keys[role][atomicAdd(&counts[role], 1u)] = key_of(bits);
  }
  __syncthreads();
  u32 sum = 0;
  if (threadIdx.x < counts[POSITIVE]) {
    Key positive = keys[POSITIVE][threadIdx.x];
    for (u32 i = 0; i < counts[NEGATIVE]; i++)
      sum += (positive < keys[NEGATIVE][i]) + (positive <= keys[NEGATIVE][i]);
  }
  sum = warp_sum(sum);
  if (!lane()) atomicAdd(&twice_u, sum);
  __syncthreads();
  if (threadIdx.x) return;
  atomicAdd(&totals->twice_u, u64(twice_u));
  if (!tile_of[NEGATIVE]) atomicAdd(&totals->pos, u64(counts[POSITIVE]));
  if (!tile_of[POSITIVE]) atomicAdd(&totals->neg, u64(counts[NEGATIVE]));
}
