// Check the rows and pack the kept ones into words, laid out as in ../../layout.py. Words fill the
// buffer from the front or, for keys whose top bit is left out (SPLIT), from the back.

using Word = WORD;
constexpr int ITEMS = sizeof(Word) == 4 ? 16 : 8, TILE = THREADS * ITEMS;

struct Packed { u64 front, back, is_suspect; };

extern "C" __global__ void __launch_bounds__(THREADS, SEGMENTED && ITEMS == 16 ? 3 : 4) pack(
    const Key* __restrict__ scores, i64 stride, const u8* __restrict__ roles,
    const u32* __restrict__ weights, const SEGMENT* __restrict__ segments, i64 n,
    Word* __restrict__ buffer, Packed* packed) {
  __shared__ u32 block_counts[2];
  __shared__ u64 block_starts[2];
  if (threadIdx.x < 2) block_counts[threadIdx.x] = 0;

  i64 tile = i64(blockIdx.x) * TILE;
  int size = min(n - tile, i64(TILE));
  Word words[ITEMS];
  u32 kept = 0, back = 0;  // a bit for each item
  bool has_suspect = false;
  auto read = [&](int item, i64 row, i64 step, bool exists) {
    Key bits = scores[row * step], key = key_of(bits);
    u32 role = roles[row];
    has_suspect |= is_suspect(bits, role);
    Word word = key, payload = INDEXED ? row : PAYLOAD_BITS ? weights[row] : 0;
#if SEGMENTED
    word |= Word(segments[row]) << KEY_WIDTH;
#endif
    words[item] = (word << 1 | (role & 1)) << PAYLOAD_BITS | payload;
    kept |= u32(exists && role < DROPPED) << item;
    back |= u32(SPLIT && key & SIGN_BIT) << item;
  };
  if (size == TILE && stride == 1) {  // constant offsets halve the instructions
#pragma unroll
    for (int item = 0; item < ITEMS; item++) read(item, tile + threadIdx.x + item * THREADS, 1, true);
  } else {
#pragma unroll
    for (int item = 0; item < ITEMS; item++) {
      int i = threadIdx.x + item * THREADS;
      read(item, tile + min(i, size - 1), stride, i < size);
    }
  }
  if (has_suspect) packed->is_suspect = 1;

  u32 goes_to[2] = {kept & ~back, kept & back}, counts[2], starts[2];
  u32 both = warp_sum(u32(__popc(goes_to[0]) | __popc(goes_to[1]) << 16));
  counts[0] = both & 0xFFFF, counts[1] = both >> 16;
  __syncthreads();
#pragma unroll
  for (int side = 0; side <= SPLIT; side++)
    starts[side] = __shfl_sync(ALL_LANES, lane() ? 0 : atomicAdd(&block_counts[side], counts[side]), 0);
  __syncthreads();
  if (u32 side = threadIdx.x; side < 2 && block_counts[side]) {
    u64 before = atomicAdd(side ? &packed->back : &packed->front, u64(block_counts[side]));
    block_starts[side] = side ? n - before - block_counts[side] : before;
  }
  __syncthreads();

#pragma unroll
  for (int side = 0; side <= SPLIT; side++) {
    if (!counts[side]) continue;
    Word* out = buffer + block_starts[side] + starts[side];
    if (counts[side] == 32 * ITEMS) {
#pragma unroll
      for (int item = 0; item < ITEMS; item++) out[item * 32 + lane()] = words[item];
      continue;
    }
    u32 written = 0;
#pragma unroll
    for (int item = 0; item < ITEMS; item++) {
      bool is_mine = goes_to[side] >> item & 1;
      u32 writers = __ballot_sync(ALL_LANES, is_mine);
      if (is_mine) out[written + __popc(writers & lanes_below())] = words[item];
      written += __popc(writers);
    }
  }
}

// The weights of sorted words whose payload is the row number (INDEXED).
extern "C" __global__ void gather_weights(
    const Word* words, i64 n, const void* weights, i64 weight_bytes, double* sorted) {
  if (i64 i = thread_number(); i < n)
    sorted[i] = weight_at(weights, weight_bytes, words[i] & ((Word(1) << PAYLOAD_BITS) - 1));
}
