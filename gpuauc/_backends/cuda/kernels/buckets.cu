// Count pairs with no sort and no wait in between, for inputs where those would take most of the
// time. Sampled keys cut the range into buckets, for each the gap above it and its tie. Counts
// settle the pairs across buckets and within ties, and each positive visits its own gap's negatives.

constexpr u32 SAMPLES = 4095, BUCKETS = 2 * (SAMPLES + 1), BINS = 2 * BUCKETS;  // a bin per role

struct Scratch {  // n keys and n bin numbers follow it
  u64 twice_u, pos, neg, is_suspect;
  u32 cursors[BINS], starts[BINS + 2];
  Key samples[SAMPLES + 1];
  __device__ Key* keys() { return reinterpret_cast<Key*>(this + 1); }
  __device__ u16* bins(i64 n) { return reinterpret_cast<u16*>(keys() + n); }
};

// Takes a place in a bin. A warp's equal bins share one addition, or heavy ties would queue.
__device__ inline u32 take_place(Scratch* scratch, u32 bin) {
  u32 peers = __match_any_sync(ALL_LANES, bin), first = 0;
  if (bin < BINS && !(peers & lanes_below()))
    first = atomicAdd(&scratch->cursors[bin], u32(__popc(peers)));
  return __shfl_sync(ALL_LANES, first, __ffs(peers) - 1) + __popc(peers & lanes_below());
}

// A warp finds one sample's rank among all of them.
extern "C" __global__ void __launch_bounds__(1024) sort_samples(
    const Key* scores, i64 stride, i64 n, Scratch* scratch) {
  __shared__ Key samples[SAMPLES];
  for (u32 i = threadIdx.x; i < SAMPLES; i += blockDim.x)
    samples[i] = key_of(scores[(u64(i * 0x9E3779B9u) * n >> 32) * stride]);  // golden-ratio steps
  if (thread_number() < BINS) scratch->cursors[thread_number()] = 0;
  if (!thread_number()) scratch->twice_u = scratch->is_suspect = 0;
  __syncthreads();
  u32 mine = thread_number() / 32, rank = 0;
  if (mine >= SAMPLES) return;
  for (u32 i = lane(); i < SAMPLES; i += 32)
    rank += i < mine ? samples[i] <= samples[mine] : samples[i] < samples[mine];
  rank = warp_sum(rank);
  if (!lane()) scratch->samples[rank] = samples[mine];
}

extern "C" __global__ void count_bins(
    const Key* scores, i64 stride, const u8* roles, i64 n, Scratch* scratch) {
  u32 bin = BINS;
  if (i64 i = thread_number(); i < n) {
    Key bits = scores[i * stride], key = key_of(bits);
    if (is_suspect(bits, roles[i])) scratch->is_suspect = 1;
    u32 above = 0;
    for (u32 step = (SAMPLES + 1) / 2; step; step /= 2)
      if (scratch->samples[above + step - 1] < key) above += step;
    bool is_tie = above < SAMPLES && scratch->samples[above] == key;
    if (roles[i] < DROPPED) bin = roles[i] * BUCKETS + 2 * above + is_tie;
    scratch->bins(n)[i] = bin;
  }
  take_place(scratch, bin);
}

extern "C" __global__ void start_bins(Scratch* scratch) {
  constexpr int ITEMS = 16;
  u32 carry = 0, total;
  for (u32 first = threadIdx.x * ITEMS; first < BINS; first += THREADS * ITEMS) {
    u32 counts[ITEMS], sum = 0;
    for (int item = 0; item < ITEMS; item++) sum += counts[item] = scratch->cursors[first + item];
    sum = carry + scan_block(sum, total);
    for (int item = 0; item < ITEMS; sum += counts[item++])
      scratch->starts[first + item] = scratch->cursors[first + item] = sum;
    carry += total;
  }
  if (!threadIdx.x) scratch->starts[BINS] = carry;
}

extern "C" __global__ void fill_bins(const Key* scores, i64 stride, i64 n, Scratch* scratch) {
  i64 i = thread_number();
  u32 bin = i < n ? scratch->bins(n)[i] : BINS, place = take_place(scratch, bin);
  if (bin < BINS) scratch->keys()[place] = key_of(scores[i * stride]);
}

// A thread per positive. They follow the negatives in `keys`.
extern "C" __global__ void count_bucket_pairs(Scratch* scratch) {
  const u32* starts = scratch->starts;
  const Key* keys = scratch->keys();
  u32 neg = starts[BUCKETS], i = neg + thread_number(), sum = 0;
  if (!thread_number()) scratch->neg = neg, scratch->pos = starts[BINS] - neg;
  if (i < starts[BINS]) {
    u32 bucket = bisect(BUCKETS, BINS, [=](u32 bin) { return starts[bin + 1] <= i; }) - BUCKETS;
    u32 first = starts[bucket], end = starts[bucket + 1];
    sum = 2 * (neg - end) + (bucket & 1 ? end - first : 0);
    Key positive = keys[i];
#pragma unroll 16
    for (u32 j = bucket & 1 ? end : first; j < end; j++)
      sum += (positive < keys[j]) + (positive <= keys[j]);
  }
  if (u64 total = warp_sum(u64(sum)); total && !lane()) atomicAdd(&scratch->twice_u, total);
}
