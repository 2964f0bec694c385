// Resolve ties in sorted rows with a segmented scan. Each block owns a span of rows: one pass totals
// the spans, and a second, knowing what comes before its span, writes the entries.

constexpr int ITEMS = 7, TILE = THREADS * ITEMS;  // odd, to spread the staged entries over banks

#if WEIGHTED
using Weight = double;
// Twice a double's precision, so that the rounded sums do not depend on the scan's shape: they never
// decrease, and stay equal across rows of the other class.
struct Sum { double rounded, rest; };
__device__ inline Sum operator+(Sum a, Sum b) {
  double sum = a.rounded + b.rounded, b_part = sum - a.rounded;
  double rest = (a.rounded - (sum - b_part)) + (b.rounded - b_part) + (a.rest + b.rest);
  double rounded = sum + rest;
  return {rounded, rest - (rounded - sum)};
}
#else
using Weight = i64;
struct Sum { i64 rounded; };
__device__ inline Sum operator+(Sum a, Sum b) { return {a.rounded + b.rounded}; }
#endif

// Of some consecutive rows: the entries they end, the segments they begin, and the weights since
// the last of those began.
struct Prefix { Sum pos, neg; i64 entries, segments; };
__device__ inline Prefix operator+(Prefix a, Prefix b) {
  if (b.segments) a.pos = a.neg = Sum{};
  return {a.pos + b.pos, a.neg + b.neg, a.entries + b.entries, a.segments + b.segments};
}

struct Row { Key key; u32 segment; Weight pos, neg; };

// The three sources of sorted rows. Their fields are pointers and i64s, passed as 64-bit integers.
#if defined(WORD)
struct Source {  // packed words; those after the first `front` lie `gap` further on
  const WORD* words;
  i64 front, gap;
  __device__ Row operator[](i64 i) const {
    u64 word = words[i < front ? i : i + gap], tie = word >> (PAYLOAD_BITS + 1);
    Weight weight = WEIGHTED ? Weight(widen_float<32, 23>(word & 0x7FFFFFFF)) : 1;
    bool is_positive = word >> PAYLOAD_BITS & 1;
    return {Key(i < front ? tie : tie | SIGN_BIT), SEGMENTED ? u32(tie >> KEY_WIDTH % 64) : 0,
            is_positive ? weight : 0, is_positive ? 0 : weight};
  }
};
#elif defined(HISTOGRAM)
struct Source {
  const i64 *neg, *pos;
  __device__ Row operator[](i64 i) const { return {Key(i), 0, pos[i], neg[i]}; }
};
#else
struct Source {  // an array per field
  const Key* keys;
  const u32* segments;
  const u8* roles;
  const Weight* weights;
  __device__ Row operator[](i64 i) const {
    Weight weight = WEIGHTED ? weights[i] : 1;
    return {keys[i], SEGMENTED ? segments[i] : 0, roles[i] ? weight : 0, roles[i] ? 0 : weight};
  }
};
#endif

struct Items {  // one thread's consecutive rows
  Row rows[ITEMS];
  u32 begins_segment = 0, ends_entry = 0;  // a bit for each

  __device__ Items(const Source& source, i64 first, i64 n) {
    Row previous = source[max(min(first, n) - 1, 0ll)], row = source[min(first, n - 1)];
#pragma unroll
    for (int item = 0; item < ITEMS; item++) {
      i64 i = first + item;
      Row next = source[min(i + 1, n - 1)];
#ifdef HISTOGRAM
      bool is_last = row.pos || row.neg;
#else
      bool is_last = i == n - 1 || next.key != row.key || next.segment != row.segment;
#endif
      rows[item] = i < n ? row : Row{};
      begins_segment |= u32(i < n && (!i || previous.segment != row.segment)) << item;
      ends_entry |= u32(i < n && is_last) << item;
      previous = row, row = next;
    }
  }
  __device__ Prefix operator[](int item) const {
    return {{rows[item].pos}, {rows[item].neg}, ends_entry >> item & 1, begins_segment >> item & 1};
  }
  __device__ Prefix total() const {
    Prefix sum = (*this)[0];
#pragma unroll
    for (int item = 1; item < ITEMS; item++) sum = sum + (*this)[item];
    return sum;
  }
};

struct Sizes { u64 entries, segments, is_suspect; };

// `span` is a multiple of TILE.
extern "C" __global__ void __launch_bounds__(THREADS) total_spans(
    Source source, i64 n, i64 span, Prefix* span_totals, Sizes* sizes) {
  Prefix sum{}, tile_total;
  for (i64 tile = blockIdx.x * span; tile < min((blockIdx.x + 1) * span, n); tile += TILE) {
    Items items(source, tile + threadIdx.x * ITEMS, n);
#ifdef HISTOGRAM
#pragma unroll
    for (const Row& row : items.rows) {
      bool is_nan_key = INFINITY_BITS && abs(int(row.key) - int(ZERO_KEY)) > int(INFINITY_BITS);
      if (row.neg < 0 || (is_nan_key && (row.pos || row.neg))) sizes->is_suspect = 1;
    }
#endif
    scan_block(items.total(), tile_total);
    sum = sum + tile_total;
  }
  if (threadIdx.x) return;
  span_totals[blockIdx.x] = sum;
  atomicAdd(&sizes->entries, u64(sum.entries));
  atomicAdd(&sizes->segments, u64(sum.segments));
}

// `keys` is optional, and so is `entry_of_row`, with `row_numbers` for the sorted rows.
extern "C" __global__ void __launch_bounds__(THREADS) write_entries(
    Source source, i64 n, i64 span, const Prefix* span_totals, Weight* tp, Weight* fp, Key* keys,
    i64* starts, i64* segments, const i64* row_numbers, i64* entry_of_row) {
  __shared__ Weight staged_tp[TILE], staged_fp[TILE];  // for coalesced writes
  __shared__ Key staged_keys[TILE];

  Prefix earlier{}, carry, tile_total;
  u32 share = (blockIdx.x + THREADS - 1) / THREADS;
  for (u32 i = threadIdx.x * share; i < min((threadIdx.x + 1) * share, blockIdx.x); i++)
    earlier = earlier + span_totals[i];
  scan_block(earlier, carry);

  for (i64 tile = blockIdx.x * span; tile < min((blockIdx.x + 1) * span, n); tile += TILE) {
    i64 first = tile + threadIdx.x * ITEMS;
    Items items(source, first, n);
    Prefix sum = carry + scan_block(items.total(), tile_total);
#pragma unroll
    for (int item = 0; item < ITEMS; item++) {
      if (items.begins_segment >> item & 1) {
        starts[sum.segments] = sum.entries;
        segments[sum.segments] = items.rows[item].segment;
      }
      if (entry_of_row && first + item < n) entry_of_row[row_numbers[first + item]] = sum.entries;
      int slot = sum.entries - carry.entries;
      sum = sum + items[item];
      if (items.ends_entry >> item & 1) {
        staged_tp[slot] = sum.pos.rounded;
        staged_fp[slot] = sum.neg.rounded;
        staged_keys[slot] = items.rows[item].key;
      }
    }
    __syncthreads();
    for (int slot = threadIdx.x; slot < tile_total.entries; slot += THREADS) {
      tp[carry.entries + slot] = staged_tp[slot];
      fp[carry.entries + slot] = staged_fp[slot];
      if (keys) keys[carry.entries + slot] = staged_keys[slot];
    }
    carry = carry + tile_total;
  }
  if (blockIdx.x == gridDim.x - 1 && !threadIdx.x) starts[carry.segments] = carry.entries;
}
