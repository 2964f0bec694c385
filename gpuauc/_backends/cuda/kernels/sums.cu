// Sums within segments, in a fixed order: a warp per segment, which takes the whole chunks of a long
// one from an earlier pass. The terms are either `first` itself or, with HEIGHT, a traced formula of
// a tally's tp (`first`) and fp (`second`).

using Stored = STORED;
using Value = VALUE;
using Total = TOTAL;  // unsigned for integers, which may wrap around

struct Parameters { Value at[8]; };
struct Sums { Total total, divisor; };

__device__ inline Value minimum(Value a, Value b) { return a < b || a != a ? a : b; }
__device__ inline Value maximum(Value a, Value b) { return a > b || a != a ? a : b; }

struct Segment {
  const Stored *first, *second;
  i64 begin, end;

  // Adds this lane's share of the entries from `low` to `high`.
  __device__ void add(Sums& sums, i64 low, i64 high, const Parameters& parameters) const {
#ifdef HEIGHT
    if (low == high) return;
    Value pos_total = first[end - 1], neg_total = second[end - 1];
#pragma unroll 2
    for (i64 i = low + lane(); i < high; i += 32) {
      Value tp = first[i], tp_above = i > begin ? first[i - 1] : 0;
      Value fp = second[i], fp_above = i > begin ? second[i - 1] : 0;
      if (tp == tp_above) continue;
      Total weight = WEIGHTED ? (tp - tp_above) / pos_total : tp - tp_above;
      sums.total += weight * Total(HEIGHT);
      sums.divisor += weight;
    }
#else
#pragma unroll 4
    for (i64 i = low + lane(); i < high; i += 32) sums.total += first[i];
#endif
  }
};

extern "C" __global__ void sum_chunks(
    const Stored* first, const Stored* second, const i64* starts, i64 segments, i64 chunk,
    Parameters parameters, Sums* chunk_sums) {
  i64 number = thread_number() / 32, low = number * chunk;
  i64 next = bisect(0ll, segments + 1, [=](i64 i) { return starts[i] <= low; });
  if (!next || next > segments || starts[next] < low + chunk) return;
  Sums sums{};
  Segment{first, second, starts[next - 1], starts[next]}.add(sums, low, low + chunk, parameters);
  sums = {warp_sum(sums.total), warp_sum(sums.divisor)};
  if (!lane()) chunk_sums[number] = sums;
}

// `table` has a row for each field of HeightSums, or only the first.
extern "C" __global__ void sum_segments(
    const Stored* first, const Stored* second, const i64* starts, i64 segments, i64 chunk,
    Parameters parameters, const Sums* chunk_sums, Total* table) {
  i64 number = thread_number() / 32;
  if (number >= segments) return;
  Segment segment{first, second, starts[number], starts[number + 1]};
  Sums sums{};
  i64 rest = segment.begin;
  if (segment.end - segment.begin >= chunk) {
    i64 first_chunk = (segment.begin + chunk - 1) / chunk, end_chunk = segment.end / chunk;
    segment.add(sums, segment.begin, first_chunk * chunk, parameters);
#pragma unroll 16
    for (i64 i = first_chunk + lane(); i < end_chunk; i += 32)
      sums.total += chunk_sums[i].total, sums.divisor += chunk_sums[i].divisor;
    rest = end_chunk * chunk;
  }
  segment.add(sums, rest, segment.end, parameters);
  sums = {warp_sum(sums.total), warp_sum(sums.divisor)};
  if (lane()) return;
  table[number] = sums.total;
#ifdef HEIGHT
  table[segments + number] = sums.divisor;
  table[2 * segments + number] = first[segment.end - 1];
  table[3 * segments + number] = second[segment.end - 1];
#endif
}
