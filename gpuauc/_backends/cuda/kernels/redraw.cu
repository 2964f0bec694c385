// Draws rows with replacement. A block takes one tile of rows in one resample, and knows from the
// host how many draws fall in it and before it, so it counts in shared memory alone.

constexpr u32 MAX_TILE = 1 << 15;  // as in ../redraw.py
constexpr u32 GROUP = 8;           // rows whose copies share two words, a byte each

// Steele, Lea and Flood's SplitMix64, which can start anywhere in its stream.
__device__ inline u64 random_bits(u64 seed, u64 position) {
  u64 bits = seed + position * 0x9E3779B97F4A7C15ull;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ull;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EBull;
  return bits ^ bits >> 31;
}

// A group expects 8 draws and a tile 2**15. Neither reaches 2**8 or 2**16 once in 10**270 tries.
__device__ inline u32 sum_of_bytes(u32 low, u32 high) { return (low + high) * 0x01010101u >> 24; }

// Tile t answers the bounds from edges[t] to edges[t + 1]. `split` is [resample, tiles + 1].
extern "C" __global__ void redraw(
    const i64* bounds, const i64* edges, const i64* split, i64 tiles, i64 tile_rows, i64 rows,
    i64 seed, i64* result) {
  __shared__ u32 copies[MAX_TILE / 4];
  __shared__ u16 before_group[MAX_TILE / GROUP];
  i64 resample = blockIdx.x / tiles, tile = blockIdx.x % tiles, first_row = tile * tile_rows;
  i64 first_bound = edges[tile], end_bound = edges[tile + 1];
  if (first_bound == end_bound) return;
  i64 before_tile = split[blockIdx.x + resample];
  u32 draws = split[blockIdx.x + resample + 1] - before_tile;
  u32 size = min(tile_rows, rows - first_row), groups = (size + GROUP - 1) / GROUP;

  for (u32 word = threadIdx.x; word < 2 * groups; word += THREADS) copies[word] = 0;
  __syncthreads();
  auto count = [&](u32 bits) {
    u32 row = __umulhi(bits, size);
    atomicAdd(&copies[row / 4], 1u << row % 4 * 8);
  };
  for (u32 draw = 2 * threadIdx.x; draw < draws; draw += 2 * THREADS) {
    u64 bits = random_bits(seed, resample * rows + before_tile + draw);
    count(bits >> 32);
    if (draw + 1 < draws) count(bits);
  }
  __syncthreads();

  u32 carried = 0;
  for (u32 group = threadIdx.x; group - threadIdx.x < groups; group += THREADS) {
    u32 own = group < groups ? sum_of_bytes(copies[2 * group], copies[2 * group + 1]) : 0, total;
    before_group[group] = carried + scan_block(own, total);
    carried += total;
  }
  __syncthreads();

  result += resample * edges[tiles];
#pragma unroll 4
  for (i64 i = first_bound + threadIdx.x; i < end_bound; i += THREADS) {
    u32 passed = bounds[i] - first_row, last_row = max(passed, 1u) - 1, group = last_row / GROUP;
    u64 bytes = (u64(copies[2 * group + 1]) << 32 | copies[2 * group]) << 8 * (~last_row % GROUP);
    result[i] = passed ? before_tile + before_group[group] + sum_of_bytes(bytes, bytes >> 32) : 0;
  }
}
