// Sum a traced HEIGHT over the positives of sorted words whose low bit is the label, with no tally.
// One pass reduces the words to two bits a row, and a second reads only those.

using Word = WORD;
using Value = double;
constexpr int TILE = 32 * THREADS;  // a block takes `span` tiles, and a thread 32 rows of each

struct __align__(8) Marks { u32 positives, ends; };  // `ends` marks the last row of each tie

// Of some consecutive rows: their positives and, unless no tie ends among them, the position after
// the last end and their positives up to there.
struct Prefix { i64 pos, end, pos_to_end; };
__device__ inline Prefix operator+(Prefix a, Prefix b) {
  return {a.pos + b.pos, b.end ? b.end : a.end, b.end ? a.pos + b.pos_to_end : a.pos_to_end};
}

__device__ inline Prefix prefix_of(Marks marks, i64 first_row) {
  if (!marks.ends) return {__popc(marks.positives), 0, 0};
  int after = __clz(marks.ends);
  return {__popc(marks.positives), first_row + 32 - after, __popc(marks.positives << after)};
}

// The keys after the first `front` have lost their top bit, so a tie ends there too.
extern "C" __global__ void __launch_bounds__(THREADS, 4) mark_rows(
    const Word* __restrict__ words, i64 n, i64 front, i64 span, Marks* __restrict__ marks,
    Prefix* spans) {
  Prefix sum{}, of_tile;
  for (i64 tile = blockIdx.x * span * TILE; tile < min(n, (blockIdx.x + 1) * span * TILE); tile += TILE) {
    int last = min(n - 1 - tile, i64(TILE));
    Marks mine{};
#pragma unroll 16
    for (int item = 0; item < 32; item++) {
      int i = (threadIdx.x - lane() + item) * 32 + lane();
      Word word = (words + tile)[min(i, last)], step = word ^ (words + tile)[min(i + 1, last)];
      Marks found{__ballot_sync(ALL_LANES, i <= last && word & 1), __ballot_sync(ALL_LANES, step > 1)};
      if (item == lane()) mine = found;
    }
    i64 first_row = tile + 32 * threadIdx.x;
    if (u64 bit = front - 1 - first_row; bit < 32) mine.ends |= 1u << bit;
    if (u64 bit = n - 1 - first_row; bit < 32) mine.ends |= 1u << bit;
    marks[first_row / 32] = mine;
    scan_block(prefix_of(mine, first_row), of_tile);
    sum = sum + of_tile;
  }
  if (!threadIdx.x) spans[blockIdx.x] = sum;
}

// `sums` gets each block's sum, and then the number of positives.
extern "C" __global__ void __launch_bounds__(THREADS, 4) sum_standings(
    i64 n, i64 span, const Marks* __restrict__ marks, const Prefix* __restrict__ spans,
    double* sums) {
  Prefix earlier{}, before_tile, of_tile;
  i64 some_pos = 0, all_pos;
  u32 share = (gridDim.x + THREADS - 1) / THREADS;
  for (u32 i = threadIdx.x * share; i < min((threadIdx.x + 1) * share, gridDim.x); i++) {
    if (i < blockIdx.x) earlier = earlier + spans[i];
    some_pos += spans[i].pos;
  }
  scan_block(earlier, before_tile);
  scan_block(some_pos, all_pos);

  Value pos_total = all_pos, neg_total = n - all_pos, sum = 0, total;
  for (i64 tile = blockIdx.x * span * TILE; tile < min(n, (blockIdx.x + 1) * span * TILE); tile += TILE) {
    i64 first_row = tile + 32 * threadIdx.x;
    Marks mine = marks[first_row / 32];
    Prefix before = before_tile + scan_block(prefix_of(mine, first_row), of_tile);
    before_tile = before_tile + of_tile;
    // Positives sort last in their tie.
    for (u32 left = mine.ends & mine.positives; left; left &= left - 1) {
      u32 lower = ~left & (left - 1);
      Prefix above = before + prefix_of({mine.positives & lower, mine.ends & lower}, first_row);
      Value tp = above.pos + 1, fp = first_row + __popc(lower) - above.pos;
      Value tp_above = above.pos_to_end, fp_above = above.end - above.pos_to_end;
      sum += (tp - tp_above) * HEIGHT;
    }
  }
  scan_block(sum, total);
  if (!threadIdx.x) sums[blockIdx.x] = total;
  if (!thread_number()) sums[gridDim.x] = pos_total;
}
