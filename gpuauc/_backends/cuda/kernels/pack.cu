// Check the rows and pack the kept ones into words, laid out as in ../../layout.py. Words fill the
// buffer from the front or, for keys whose top bit is left out (SPLIT), from the back.

using Word = WORD;
constexpr int ITEMS = 16;

struct Packed { u64 front, back, is_suspect; };

extern "C" __global__ void __launch_bounds__(THREADS) pack(
    const Key* __restrict__ scores, i64 stride, const u8* __restrict__ roles,
    const u32* __restrict__ weights, const SEGMENT* __restrict__ segments, i64 n,
    Word* __restrict__ buffer, Packed* packed) {
  __shared__ u32 block_counts[2];
  __shared__ u64 block_starts[2];
  if (threadIdx.x < 2) block_counts[threadIdx.x] = 0;
  __syncthreads();

  i64 first = i64(blockIdx.x) * THREADS * ITEMS + threadIdx.x;
  Word words[ITEMS];
  u32 goes_to[2] = {};  // per side, a bit for each item
  bool has_suspect = false;
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    i64 i = min(first + item * THREADS, n - 1);
    Key bits = scores[i * stride], key = key_of(bits);
    u8 role = roles[i];
    has_suspect |= is_suspect(bits, role);
    Word word = key;
#if SEGMENTED
    word |= Word(segments[i]) << KEY_WIDTH;
#endif
    words[item] = (word << 1 | (role & 1)) << PAYLOAD_BITS | (PAYLOAD_BITS ? weights[i] : 0);
    bool is_kept = role < DROPPED && first + item * THREADS < n, back = SPLIT && key & SIGN_BIT;
    goes_to[0] |= u32(is_kept && !back) << item;
    goes_to[1] |= u32(is_kept && back) << item;
  }
  if (has_suspect) packed->is_suspect = 1;

  u32 warp_starts[2];
#pragma unroll
  for (int side = 0; side <= SPLIT; side++) {
    u32 count = warp_sum(u32(__popc(goes_to[side])));
    warp_starts[side] = __shfl_sync(ALL_LANES, lane() ? 0 : atomicAdd(&block_counts[side], count), 0);
  }
  __syncthreads();
  if (u32 side = threadIdx.x; side < 2 && block_counts[side]) {
    u64 before = atomicAdd(side ? &packed->back : &packed->front, u64(block_counts[side]));
    block_starts[side] = side ? n - before - block_counts[side] : before;
  }
  __syncthreads();

#pragma unroll
  for (int side = 0; side <= SPLIT; side++) {
    if (!block_counts[side]) continue;
    Word* out = buffer + block_starts[side];
    u32 at = warp_starts[side];
#pragma unroll
    for (int item = 0; item < ITEMS; item++) {
      bool is_mine = goes_to[side] >> item & 1;
      u32 writers = __ballot_sync(ALL_LANES, is_mine);
      if (is_mine) out[at + __popc(writers & ((1u << lane()) - 1))] = words[item];
      at += __popc(writers);
    }
  }
}
