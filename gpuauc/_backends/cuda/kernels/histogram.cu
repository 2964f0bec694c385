// Count 16-bit scores by role and key. All the bins do not fit in shared memory, so PARTS blocks
// read the same rows, mostly from the L2 cache, and each counts the scores with its own low bits.

constexpr u32 KEYS = 1 << 16, BINS = 2 * KEYS / PARTS;

// The first `8 * vectors` rows are contiguous and aligned.
extern "C" __global__ void __launch_bounds__(1024) count_keys(
    const u16* __restrict__ scores, i64 stride, const u8* __restrict__ roles, i64 n, i64 vectors,
    u64* counts) {
  extern __shared__ u32 bins[];
  for (u32 bin = threadIdx.x; bin < BINS; bin += blockDim.x) bins[bin] = 0;
  __syncthreads();

  u32 part = blockIdx.x % PARTS, suspects = 0;
  auto count = [&](u32 code) {  // role << 16 | bits
    if ((code & (~0u << 17 | (PARTS - 1))) == part) atomicAdd(&bins[code / PARTS], 1u);
  };
  auto count_four = [&](u32 low, u32 high, u32 four_roles) {
    suspects |= four_roles & four_roles >> 1;
    count((low & 0xFFFF) | (four_roles & 0xFF) << 16);
    count(low >> 16 | (four_roles & 0xFF00) << 8);
    count((high & 0xFFFF) | (four_roles & 0xFF0000));
    count(high >> 16 | (four_roles >> 24) << 16);
  };
  i64 first = i64(blockIdx.x / PARTS) * blockDim.x + threadIdx.x;
  i64 step = i64(gridDim.x / PARTS) * blockDim.x;
  constexpr int IN_FLIGHT = 4;
  for (i64 i = first; i < vectors; i += IN_FLIGHT * step) {
    uint4 bits[IN_FLIGHT];
    uint2 eight_roles[IN_FLIGHT];
#pragma unroll
    for (int item = 0; item < IN_FLIGHT; item++) {
      i64 at = min(i + item * step, vectors - 1);
      bits[item] = reinterpret_cast<const uint4*>(scores)[at];
      eight_roles[item] = reinterpret_cast<const uint2*>(roles)[at];
    }
#pragma unroll
    for (int item = 0; item < IN_FLIGHT; item++) {
      if (i + item * step >= vectors) break;
      count_four(bits[item].x, bits[item].y, eight_roles[item].x);
      count_four(bits[item].z, bits[item].w, eight_roles[item].y);
    }
  }
#pragma unroll 4
  for (i64 i = 8 * vectors + first; i < n; i += step) {
    suspects |= roles[i] >= SUSPECT;
    count(scores[i * stride] | u32(roles[i]) << 16);
  }
  if (suspects) atomicOr(&counts[0], 1ull << 63);
  __syncthreads();

  for (u32 bin = threadIdx.x; bin < BINS; bin += blockDim.x) {
    u32 code = bin * PARTS + part;
    if (bins[bin]) atomicAdd(&counts[(code & KEYS) | key_of(code)], u64(bins[bin]));
  }
}
