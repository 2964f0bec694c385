// A curve's points from a tally's entries: the traced COLUMNS, and the score, of those that a traced
// RULE keeps. Each warp walks a span of entries.

using Stored = STORED;
using Value = double;
constexpr int WARPS = THREADS / 32;

__device__ inline Key bits_of(Key key) {
  return INFINITY_BITS && key > ZERO_KEY ? key + 1 : key ^ ZERO_KEY;
}

// Calls `visit(i, kept)` for each 32 entries of this warp's span. `kept` has a bit for each lane.
template <class Visit>
__device__ void walk(const Stored* tps, const Stored* fps, i64 n, i64 span, Visit visit) {
  i64 first = thread_number() / 32 * span, end = min(first + span, n);
#pragma unroll 2
  for (i64 i = first + lane(); i - lane() < end; i += 32) {
    bool is_kept = i < end;
#ifdef RULE
    if (is_kept && i > 0 && i < n - 1) {
      Stored tp_above = tps[i - 1], tp = tps[i], tp_below = tps[i + 1];
      Stored fp_above = fps[i - 1], fp = fps[i], fp_below = fps[i + 1];
      is_kept = RULE;
    }
#endif
    visit(i, __ballot_sync(ALL_LANES, is_kept));
  }
}

// `counts` starts at zero. It gets the points in all, and then those of each warp.
extern "C" __global__ void count_points(
    const Stored* tps, const Stored* fps, i64 n, i64 span, u64* counts) {
  u64 count = 0;
  walk(tps, fps, n, span, [&](i64, u32 kept) { count += __popc(kept); });
  if (!lane()) atomicAdd(counts, counts[1 + thread_number() / 32] = count);
}

// The points go to `first`, `first + step` and so on, and the origin to `origin` unless it is -1.
// The scores go to `wide` as doubles, or else to `stored`.
extern "C" __global__ void write_points(
    const Stored* tps, const Stored* fps, i64 n, i64 span, const u64* counts, const Key* keys,
    Value pos_total, Value neg_total, i64 first, i64 step, i64 origin, double origin_x,
    double origin_y, double* wide, Key* stored, double* x, double* y, double* z, double* w) {
  i64 done = thread_number() / 32 * span;
#ifdef RULE
  i64 some = 0;
  for (u32 warp = threadIdx.x; warp < blockIdx.x * WARPS; warp += THREADS) some += counts[1 + warp];
  scan_block(some, done);
  for (u32 warp = blockIdx.x * WARPS; warp < thread_number() / 32; warp++) done += counts[1 + warp];
#endif
  if (origin >= 0 && !thread_number()) {
    x[origin] = origin_x, y[origin] = origin_y;
    if (wide) wide[origin] = __longlong_as_double(0x7FFll << 52); else stored[origin] = 0;
  }
  double* const columns[] = {x, y, z, w};
  walk(tps, fps, n, span, [&](i64 i, u32 kept) {
    i64 at = first + step * (done + __popc(kept & lanes_below()));
    done += __popc(kept);
    if (!(kept >> lane() & 1)) return;
    Value tp = tps[i], fp = fps[i];
    const Value values[] = {COLUMNS};
#pragma unroll
    for (u32 column = 0; column < sizeof values / sizeof(Value); column++)
      columns[column][at] = values[column];
    if (wide) wide[at] = value_of(bits_of(keys[i])); else stored[at] = bits_of(keys[i]);
  });
}
