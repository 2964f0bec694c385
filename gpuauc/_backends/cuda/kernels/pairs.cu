// What PairCount.from_positions needs, from one pass over sorted words whose low bit is the label.

using Word = WORD;
constexpr int ITEMS = 32, TILE = THREADS * ITEMS;  // a tile has one 32-bit mask per thread

struct Survey { u64 position_sum, tied_pairs, pos; };

// How far the run of words equal to words[from] reaches in a direction, if at least `known`.
__device__ i64 run_length(const Word* words, i64 from, int direction, i64 known, i64 room) {
  auto is_equal = [=](i64 distance) { return words[from + direction * distance] == words[from]; };
  i64 step = 1;
  for (; known + step <= room && is_equal(known + step - 1); step *= 2) known += step;
  return bisect(known, min(known + step - 1, room), is_equal);
}

// A tie across classes is two runs of equal words that differ only in the label. A bit mask of the
// runs' ends gives their lengths, so that only a run that leaves the tile needs a search.
extern "C" __global__ void __launch_bounds__(THREADS) survey(
    const Word* __restrict__ words, i64 rows_before, i64 n, Survey* totals) {
  __shared__ u32 run_ends[THREADS];
  i64 tile = i64(blockIdx.x) * TILE;
  int last = min(n - tile, i64(TILE)) - 1, last_with_next = tile + last + 1 < n ? last + 1 : last;
  const Word* mine = words + rows_before + tile;
  u32 pos = 0, position_sum = 0, my_ends = 0, my_borders = 0;
#pragma unroll 16
  for (int item = 0; item < ITEMS; item++) {
    int i = (threadIdx.x - lane() + item) * 32 + lane();
    Word word = mine[min(i, last_with_next)], step = word ^ mine[min(i + 1, last_with_next)];
    if (i <= last && word & 1) pos++, position_sum += i;
    u32 ends = __ballot_sync(ALL_LANES, step != 0), borders = __ballot_sync(ALL_LANES, step == 1);
    if (item == lane()) my_ends = ends, my_borders = borders;
  }
  run_ends[threadIdx.x] = my_ends;
  __syncthreads();

  u64 tied_pairs = 0;
  for (; my_borders; my_borders &= my_borders - 1) {
    int bit = __ffs(my_borders) - 1, border = threadIdx.x * 32 + bit;
    int mask = threadIdx.x;
    u32 ends = my_ends & ((1u << bit) - 1);
    while (!ends && mask > 0) ends = run_ends[--mask];
    i64 neg = ends ? border - (mask * 32 + 31 - __clz(ends))
                   : run_length(mine, border, -1, border + 1, tile + border + 1);
    mask = threadIdx.x;
    ends = my_ends & (~1u << bit);
    while (!ends && mask < THREADS - 1) ends = run_ends[++mask];
    tied_pairs += neg * (ends ? mask * 32 + __ffs(ends) - 1 - border
                              : run_length(mine, border + 1, 1, last - border, n - tile - border - 1));
  }

  __shared__ Survey warps[THREADS / 32];
  Survey warp{warp_sum(position_sum), warp_sum(tied_pairs), warp_sum(pos)};
  if (!lane()) warps[threadIdx.x / 32] = warp;
  __syncthreads();
  if (threadIdx.x) return;
  Survey block{};
  for (const Survey& part : warps) {
    block.position_sum += part.position_sum + part.pos * (rows_before + tile);
    block.tied_pairs += part.tied_pairs;
    block.pos += part.pos;
  }
  atomicAdd(&totals->position_sum, block.position_sum);
  atomicAdd(&totals->tied_pairs, block.tied_pairs);
  atomicAdd(&totals->pos, block.pos);
}
