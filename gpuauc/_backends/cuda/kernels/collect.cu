// Check a batch of a stream and copy it into the store, so that an update is one launch.

using Label = LABEL;
constexpr int ITEMS = 4;
// As Fault in ../../row_store.py.
enum Finding { LOWEST_NEGATIVE, HIGHEST_NEGATIVE, STRAY_LABELS, NAN_SCORES, BAD_WEIGHTS_OR_MASK };

// `ignored` equals `positive` if no label is. Without a `ledger` the rows are already checked.
__device__ inline u8 role_of(
    Label label, Key bits, u8 kept, i64 positive, i64 ignored, i64* ledger) {
  i64 whole = i64(label);
  bool is_whole = Label(whole) == label;
  if (!kept || (is_whole && whole != positive && whole == ignored)) return DROPPED;
  if (ledger && (kept > 1 || !is_whole || is_nan(bits))) {
    Finding finding = kept > 1 ? BAD_WEIGHTS_OR_MASK : is_whole ? NAN_SCORES : STRAY_LABELS;
    atomicAdd(reinterpret_cast<u64*>(ledger) + finding, 1ull);
    return DROPPED;
  }
  if (whole == positive) return POSITIVE;
  // A stale read costs only a needless atomic.
  if (ledger && whole < ledger[LOWEST_NEGATIVE]) atomicMin(&ledger[LOWEST_NEGATIVE], whole);
  if (ledger && whole > ledger[HIGHEST_NEGATIVE]) atomicMax(&ledger[HIGHEST_NEGATIVE], whole);
  return NEGATIVE;
}

// Negatives fill the chunk from its front and positives from its back, so no label is stored.
extern "C" __global__ void append_rows(
    const Label* __restrict__ labels, const Key* __restrict__ scores, i64 n, i64 positive,
    i64 ignored, i64* ledger, const u8* __restrict__ keep, Key* __restrict__ chunk, i64 capacity,
    u64* filled) {
  __shared__ u64 claimed[2];
  i64 first = i64(blockIdx.x) * THREADS * ITEMS + threadIdx.x;
  Label found[ITEMS];
  Key bits[ITEMS];
  u8 kept[ITEMS];
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    i64 i = min(first + item * THREADS, n - 1);
    found[item] = labels[i];
    bits[item] = scores[i];
    kept[item] = keep ? keep[i] : 1;
  }
  u8 roles[ITEMS];
  u32 counts = 0, total;  // positives << 16 | negatives
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    roles[item] = DROPPED;
    if (first + item * THREADS < n)
      roles[item] = role_of(found[item], bits[item], kept[item], positive, ignored, ledger);
    if (roles[item] != DROPPED) counts += 1u << 16 * roles[item];
  }
  u32 before = scan_block(counts, total);
  if (threadIdx.x < 2)
    claimed[threadIdx.x] = atomicAdd(&filled[threadIdx.x], u64(total >> 16 * threadIdx.x & 0xFFFF));
  __syncthreads();

  i64 front = claimed[NEGATIVE] + (before & 0xFFFF);
  i64 back = capacity - claimed[POSITIVE] - (before >> 16);
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    if (roles[item] == NEGATIVE) chunk[front++] = bits[item];
    if (roles[item] == POSITIVE) chunk[--back] = bits[item];
  }
}

// For 16-bit scores. A batch is too small to pay for a histogram in shared memory.
extern "C" __global__ void count_rows(
    const Label* __restrict__ labels, const Key* __restrict__ scores, i64 n, i64 positive,
    i64 ignored, i64* ledger, const u8* __restrict__ keep, u64* __restrict__ counts) {
  i64 i = thread_number();
  u32 role = DROPPED, key = 0;
  if (i < n) {
    role = role_of(labels[i], scores[i], keep ? keep[i] : 1, positive, ignored, ledger);
    key = key_of(scores[i]);
  }
  u32 bin = role << 16 | key;
  u32 equals = __match_any_sync(ALL_LANES, bin);  // or one saturated score would queue every lane
  if (role != DROPPED && lane() == __ffs(equals) - 1) atomicAdd(&counts[bin], u64(__popc(equals)));
}
