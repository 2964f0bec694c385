// The positives' ranks, by looking each up among the sorted keys of all rows. That reads memory at
// random, but the host need not wait to learn how many rows to sort, and any key fits one sort.

using Word = WORD;
constexpr int ITEMS = 4;
constexpr Word LAST = ~Word(0);  // where dropped rows go; an integer score may have this key too

struct Ranks { u64 twice_ahead, pos, last_pos, dropped, is_suspect; };

extern "C" __global__ void list_keys(
    const Key* scores, i64 stride, const u8* roles, i64 n, Word* words, Ranks* totals) {
  i64 i = thread_number();
  if (!i) *totals = {};
  if (i < n) words[i] = roles[i] < DROPPED ? key_of(scores[i * stride]) : LAST;
}

// A positive has twice the rows before its key ahead of it, and once those with it, itself included.
extern "C" __global__ void sum_ranks(
    const Key* __restrict__ scores, i64 stride, const u8* __restrict__ roles, i64 n,
    const Word* __restrict__ words, Ranks* totals) {
  __shared__ Word positives[THREADS * ITEMS];  // gathered, so that no lane idles in the search
  __shared__ u32 pos, last_pos, dropped;
  __shared__ u64 twice_ahead;
  if (!threadIdx.x) twice_ahead = pos = last_pos = dropped = 0;
  __syncthreads();
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    i64 i = (i64(blockIdx.x) * ITEMS + item) * THREADS + threadIdx.x;
    if (i >= n) break;
    Key bits = scores[i * stride];
    if (is_suspect(bits, roles[i])) totals->is_suspect = 1;
    if (roles[i] == POSITIVE) positives[atomicAdd(&pos, 1u)] = key_of(bits);
    if (roles[i] == DROPPED) atomicAdd(&dropped, 1u);
  }
  __syncthreads();
  u64 sum = 0;
  for (u32 i = threadIdx.x; i < pos; i += THREADS) {
    Word key = positives[i];
    u32 before = 0, through = 0;
    for (u32 left = n; left > 1; left -= left / 2) {
      if (words[before + left / 2] < key) before += left / 2;
      if (words[through + left / 2] <= key) through += left / 2;
    }
    sum += before + (words[before] < key) + through + 1;
    if (key == LAST) atomicAdd(&last_pos, 1u);
  }
  sum = warp_sum(sum);
  if (!lane()) atomicAdd(&twice_ahead, sum);
  __syncthreads();
  if (threadIdx.x) return;
  atomicAdd(&totals->twice_ahead, twice_ahead);
  atomicAdd(&totals->pos, u64(pos));
  if (last_pos) atomicAdd(&totals->last_pos, u64(last_pos));
  if (dropped) atomicAdd(&totals->dropped, u64(dropped));
}
