// One-vs-rest without sorting the matrix: each cell is looked up among its column's positives.
//
// Column c has the distinct positive keys positives[firsts[c]:firsts[c + 1]]. Its entries begin at
// 2 * firsts[c] + c: for each positive the gap above it and its tie, then the rest.

extern "C" __global__ void read_own_scores(
    const Key* matrix, i64 height, i64 width, i64 row_stride, i64 column_stride,
    const i32* own_column, Key* scores, u8* roles) {
  i64 row = thread_number();
  if (row >= height) return;
  bool is_inside = own_column[row] >= 0 && own_column[row] < width;
  scores[row] = is_inside ? matrix[row * row_stride + own_column[row] * column_stride] : 0;
  roles[row] = is_inside ? POSITIVE : DROPPED;
}

struct Cells {  // a thread's part of one column
  const Key* column;
  const i32* own_column;
  i64 row, height, row_stride, step;
  i32 number;

  // Counts the negatives into the column's entries. Returns whether one is NaN.
  template <class Count> __device__ bool count(const Key* positives, u32 size, Count* entries) {
    constexpr int IN_FLIGHT = 4;
    bool has_nan = false;
    u32 entry = 0, run = 0;  // one addition for a run of equal entries spares the crowded ones
    for (; row < height; row += IN_FLIGHT * step) {
      Key keys[IN_FLIGHT];
      bool is_negative[IN_FLIGHT];
      u32 above[IN_FLIGHT] = {};
#pragma unroll
      for (int item = 0; item < IN_FLIGHT; item++) {
        i64 at = row + item * step;
        Key bits = at < height ? column[at * row_stride] : 0;
        i32 own = at < height ? own_column[at] : -1;
        is_negative[item] = own >= 0 && own != number;
        has_nan |= is_negative[item] && is_nan(bits);
        keys[item] = key_of(bits);
      }
      for (u32 left = size; left > 1; left -= left / 2) {
#pragma unroll
        for (int item = 0; item < IN_FLIGHT; item++)
          if (positives[above[item] + left / 2] <= keys[item]) above[item] += left / 2;
      }
#pragma unroll
      for (int item = 0; item < IN_FLIGHT; item++) {
        if (!is_negative[item]) continue;
        Key nearest = size ? positives[above[item]] : 0;
        u32 found = size ? 2 * above[item] + (nearest <= keys[item]) + (nearest < keys[item]) : 0;
        if (found != entry && run) atomicAdd(&entries[entry], Count(run)), run = 0;
        entry = found, run++;
      }
    }
    if (run) atomicAdd(&entries[entry], Count(run));
    return has_nan;
  }
};

// A block takes some rows of `team` neighbouring columns, and works in shared memory if their
// positives number at most `capacity`. NaN is flagged in `*has_nan`.
extern "C" __global__ void __launch_bounds__(1024) count_negatives(
    const Key* __restrict__ matrix, i64 height, i64 width, i64 row_stride, i64 column_stride,
    const i32* __restrict__ own_column, const Key* __restrict__ positives, const i64* firsts,
    i64 team, i64 capacity, u64* entries, u64* has_nan) {
  extern __shared__ u64 shared[];
  u32 teams = (width + team - 1) / team, rows_at_once = blockDim.x / team;
  i64 low = blockIdx.x % teams * team, high = min(low + team, width);
  i64 column = min(low + threadIdx.x % team, width - 1);
  i64 first_row = i64(blockIdx.x / teams) * rows_at_once + threadIdx.x / team;
  Cells cells{matrix + column * column_stride, own_column,
              low + threadIdx.x % team < width ? first_row : height, height, row_stride,
              i64(gridDim.x / teams) * rows_at_once, i32(column)};
  i64 first = firsts[column], base = firsts[low], total = firsts[high] - base;
  u32 size = firsts[column + 1] - first;

  if (total > capacity) {
    if (cells.count(positives + first, size, entries + 2 * first + column)) *has_nan = 1;
    return;
  }
  Key* near_positives = reinterpret_cast<Key*>(shared);
  u32* near_entries = reinterpret_cast<u32*>(shared + (total * sizeof(Key) + 7) / 8);
  u32 entry_count = 2 * total + high - low;
  for (u32 i = threadIdx.x; i < total; i += blockDim.x) near_positives[i] = positives[base + i];
  for (u32 i = threadIdx.x; i < entry_count; i += blockDim.x) near_entries[i] = 0;
  __syncthreads();
  first -= base;
  if (cells.count(near_positives + first, size, near_entries + 2 * first + column - low))
    *has_nan = 1;
  __syncthreads();
  for (u32 i = threadIdx.x; i < entry_count; i += blockDim.x)
    if (near_entries[i]) atomicAdd(&entries[2 * base + low + i], u64(near_entries[i]));
}

// A block per column turns its counts in `fp` into running sums, and fills in the rest of a tally.
extern "C" __global__ void finish_columns(
    const i64* firsts, const i64* positives_tp, i64* tp, i64* fp, i64* starts, i64* segments) {
  constexpr int ITEMS = 8;
  i64 column = blockIdx.x, first = firsts[column], size = 2 * (firsts[column + 1] - first) + 1;
  i64 start = 2 * first + column, carry = 0, tile_total;
  for (i64 tile = 0; tile < size; tile += THREADS * ITEMS) {
    i64 mine = tile + threadIdx.x * ITEMS, counts[ITEMS], sum = 0;
#pragma unroll
    for (int item = 0; item < ITEMS; item++)
      sum += counts[item] = mine + item < size ? fp[start + mine + item] : 0;
    sum = carry + scan_block(sum, tile_total);
#pragma unroll
    for (int item = 0; item < ITEMS; item++) {
      i64 i = mine + item;
      if (i >= size) break;
      fp[start + i] = sum += counts[item];
      tp[start + i] = i ? positives_tp[first + (i - 1) / 2] : 0;
    }
    carry += tile_total;
  }
  if (threadIdx.x) return;
  segments[column] = column;
  starts[column + 1] = start + size;
  if (!column) starts[0] = 0;
}

// A block takes 32 rows of 8 columns, a sector of each row, and a warp takes one of the columns.
extern "C" __global__ void look_up(
    const Key* matrix, const i64* rows, i64 height, i64 width, i64 row_stride, i64 column_stride,
    const Key* positives, const i64* firsts, const u64* values, u64* found, u64* has_nan) {
  u32 teams = (width + 7) / 8;
  i64 column = blockIdx.x % teams * 8 + threadIdx.x / 32, i = i64(blockIdx.x / teams) * 32 + lane();
  if (column >= width || i >= height) return;
  Key bits = matrix[rows[i] * row_stride + column * column_stride], key = key_of(bits);
  if (is_nan(bits)) *has_nan = 1;
  i64 end = firsts[column + 1];
  i64 next = bisect(firsts[column], end, [=](i64 j) { return positives[j] < key; });
  found[column * height + i] = values[2 * next + column + (next < end && positives[next] == key)];
}
