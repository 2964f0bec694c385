// Resolve ties in sorted rows with a segmented scan. Each warp walks a span of rows, 32 at a time:
// one pass totals the spans, and a second, knowing what comes before each, writes the entries.

constexpr int WARPS = THREADS / 32, IN_FLIGHT = 4;

#if WEIGHTED
using Weight = double;
// Twice a double's precision, so that the rounded sums do not depend on the scan's shape: they never
// decrease, and stay equal across rows of the other class.
struct Sum {
  double high, low;
  __device__ double rounded() const { return high + low; }
};
__device__ inline Sum operator+(Sum a, Sum b) {
  double high = a.high + b.high, b_part = high - a.high;
  return {high, (a.high - (high - b_part)) + (b.high - b_part) + (a.low + b.low)};
}
#else
using Weight = i64;
struct Sum {
  i64 count;
  __device__ i64 rounded() const { return count; }
};
__device__ inline Sum operator+(Sum a, Sum b) { return {a.count + b.count}; }
#endif

struct Sums { Sum pos, neg; };
__device__ inline Sums operator+(Sums a, Sums b) { return {a.pos + b.pos, a.neg + b.neg}; }

// Of some consecutive rows: the entries they end, the segments they begin, and the weights since
// the last of those began.
struct Prefix { Sums sums; i64 entries, segments; };
__device__ inline Prefix operator+(Prefix a, Prefix b) {
  return {b.segments ? b.sums : a.sums + b.sums, a.entries + b.entries, a.segments + b.segments};
}

struct Row { Key key; u32 segment; Weight pos, neg; i64 number; };

// The three sources of sorted rows. Their fields are pointers and i64s, passed as 64-bit integers.
// A row is `first + i`, in two parts to keep the arithmetic in a loop 32 bits wide.
#if defined(WORD)
struct Source {
  const WORD* words;
  i64 front;              // the keys after this many have lost their top bit
  const double* weights;  // if INDEXED
  __device__ Row read(i64 first, int i) const {
    WORD word = (words + first)[i], tie = word >> (PAYLOAD_BITS + 1);
    u32 payload = word & ((WORD(1) << PAYLOAD_BITS) - 1);
    Weight weight = !WEIGHTED ? 1 : INDEXED ? (weights + first)[i] : widen_float<32, 23>(payload);
    bool is_positive = word >> PAYLOAD_BITS & 1;
    bool is_back = SPLIT && i >= int(max(-1ll, min(front - first, 1ll << 30)));
    return {Key(is_back ? tie | SIGN_BIT : tie), SEGMENTED ? u32(u64(tie) >> KEY_WIDTH % 64) : 0,
            is_positive ? weight : 0, is_positive ? 0 : weight, payload};
  }
};
#elif defined(HISTOGRAM)
struct Source {
  const i64 *neg, *pos;
  __device__ Row read(i64 first, int i) const {
    return {Key(first + i), 0, pos[first + i], neg[first + i]};
  }
};
#else
struct Source {
  const Record* records;
  const u32* segments;  // for 64-bit keys
  const i64* numbers;
  __device__ Row read(i64 first, int i) const {
    Record record = (records + first)[i];
    u32 segment = !SEGMENTED ? 0 : KEY_WIDTH == 64 ? (segments + first)[i] : record.key >> 32;
    bool is_positive = __double_as_longlong(record.weight) > 0;
    Weight weight = WEIGHTED ? Weight(fabs(record.weight)) : 1;
    return {Key(record.key), segment, is_positive ? weight : 0, is_positive ? 0 : weight,
            INDEXED ? (numbers + first)[i] : 0};
  }
};
#endif

// Calls `visit(row, exists, heads, ends)` for each 32 rows of this warp's span, a row to a lane.
// `heads` and `ends` mark the lanes that begin a segment and that end an entry.
template <class Visit> __device__ void walk(const Source& source, i64 n, i64 span, Visit visit) {
  i64 first = thread_number() / 32 * span;
  if (first >= n) return;
  int size = min(span, n - first), last = min(span, n - first - 1);
  u32 is_head = !first || source.read(first, -1).segment != source.read(first, 0).segment;
  for (int start = 0; start < size; start += 32 * IN_FLIGHT) {
    Row rows[IN_FLIGHT], nexts[IN_FLIGHT];
#pragma unroll
    for (int item = 0; item < IN_FLIGHT; item++) {
      int i = start + 32 * item + lane();
      rows[item] = source.read(first, min(i, last));
      nexts[item] = source.read(first, min(i + 1, last));
    }
#pragma unroll
    for (int item = 0; item < IN_FLIGHT; item++) {
      int i = start + 32 * item + lane();
      Row row = rows[item];
      if (i >= size) row.pos = row.neg = 0;
      bool ends_segment = row.segment != nexts[item].segment;
#ifdef HISTOGRAM
      bool ends_entry = row.pos || row.neg;
#else
      bool ends_entry = i < size && (i == last || ends_segment || row.key != nexts[item].key);
#endif
      u32 segment_ends = SEGMENTED ? __ballot_sync(ALL_LANES, ends_segment) : 0;
      visit(row, i < size, segment_ends << 1 | is_head, __ballot_sync(ALL_LANES, ends_entry));
      is_head = segment_ends >> 31;
    }
  }
}

struct Sizes { u64 entries, segments, is_suspect; };
struct BlockTotals { Prefix before_warp[WARPS], all; };

// `span` is a multiple of 32 * IN_FLIGHT.
extern "C" __global__ void __launch_bounds__(THREADS) total_spans(
    Source source, i64 n, i64 span, BlockTotals* totals, Sizes* sizes) {
  Sums sums{};  // this lane's share
  u32 entries = 0, segments = 0;
  walk(source, n, span, [&](Row row, bool, u32 heads, u32 ends) {
#ifdef HISTOGRAM
    bool is_nan_key = INFINITY_BITS && abs(int(row.key) - int(ZERO_KEY)) > int(INFINITY_BITS);
    if (row.neg < 0 || (is_nan_key && (row.pos || row.neg))) sizes->is_suspect = 1;
#endif
    if (SEGMENTED && heads) sums = {};
    if (!SEGMENTED || heads >> lane() <= 1) sums = sums + Sums{{row.pos}, {row.neg}};
    entries += __popc(ends), segments += __popc(heads);
  });
  for (int distance = 1; distance < 32; distance *= 2) sums = sums + from_lane_below(sums, distance);

  __shared__ Prefix warps[WARPS];
  if (lane() == 31) warps[threadIdx.x / 32] = {sums, entries, segments};
  __syncthreads();
  if (threadIdx.x) return;
  Prefix sum{};
  for (int warp = 0; warp < WARPS; warp++) {
    totals[blockIdx.x].before_warp[warp] = sum;
    sum = sum + warps[warp];
  }
  totals[blockIdx.x].all = sum;
  atomicAdd(&sizes->entries, u64(sum.entries));
  atomicAdd(&sizes->segments, u64(sum.segments));
}

// The weights of the lanes from `head` up to this one.
__device__ inline Sums sums_since(int head, Row row) {
#if WEIGHTED || defined(HISTOGRAM)
  Sums sums{{row.pos}, {row.neg}};
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    Sums below = from_lane_below(sums, distance);
    if (int(lane()) - distance >= head) sums = below + sums;
  }
  return sums;
#else
  u32 lanes = (lanes_below() << 1 | 1) & ALL_LANES << head;
  return {{__popc(__ballot_sync(ALL_LANES, row.pos) & lanes)},
          {__popc(__ballot_sync(ALL_LANES, row.neg) & lanes)}};
#endif
}

// `keys` and `entry_of_row` are optional.
extern "C" __global__ void __launch_bounds__(THREADS, WEIGHTED ? 2 : 4) write_entries(
    Source source, i64 n, i64 span, const BlockTotals* totals, Weight* __restrict__ tp,
    Weight* __restrict__ fp, Key* __restrict__ keys, i64* __restrict__ starts,
    i64* __restrict__ segments, i64* __restrict__ entry_of_row) {
  Prefix earlier{}, before;
  u32 share = (blockIdx.x + THREADS - 1) / THREADS;
  for (u32 i = threadIdx.x * share; i < min((threadIdx.x + 1) * share, blockIdx.x); i++)
    earlier = earlier + totals[i].all;
  scan_block(earlier, before);
  if (blockIdx.x == gridDim.x - 1 && !threadIdx.x) {
    Prefix all = before + totals[blockIdx.x].all;
    starts[all.segments] = all.entries;
  }
  before = before + totals[blockIdx.x].before_warp[threadIdx.x / 32];

  walk(source, n, span, [&](Row row, bool exists, u32 heads, u32 ends) {
    i64 entry = before.entries + __popc(ends & lanes_below());
    if (heads >> lane() & 1) {
      i64 segment = before.segments + __popc(heads & lanes_below());
      starts[segment] = entry, segments[segment] = row.segment;
    }
    if (INDEXED && entry_of_row && exists) entry_of_row[row.number] = entry;

    u32 my_heads = SEGMENTED ? heads & (lanes_below() << 1 | 1) : 0;
    Sums sums = sums_since(my_heads ? 31 - __clz(my_heads) : 0, row);
    if (!my_heads) sums = before.sums + sums;
    if (ends >> lane() & 1) {
      tp[entry] = sums.pos.rounded(), fp[entry] = sums.neg.rounded();
      if (keys) keys[entry] = row.key;
    }
    before = {from_lane(sums, 31), before.entries + __popc(ends), before.segments + __popc(heads)};
  });
}
