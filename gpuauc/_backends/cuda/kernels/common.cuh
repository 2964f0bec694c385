// Shared by every kernel file, after the #defines that specialise it. See ../launch.py.

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i16 = short;
using i32 = int;
using i64 = long long;

enum Role : u8 { NEGATIVE, POSITIVE, DROPPED, SUSPECT };

constexpr u32 ALL_LANES = ~0u;
constexpr int THREADS = 256;

__device__ inline u32 lane() { return threadIdx.x & 31; }
__device__ inline u32 lanes_below() { return (1u << lane()) - 1; }
__device__ inline i64 thread_number() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }

template <class T> __device__ T warp_sum(T value) {
  for (int step = 16; step; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
  return value;
}

template <class T, class Shuffle> __device__ T shuffle_words(T value, Shuffle shuffle) {
  u32 words[sizeof(T) / 4];
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (u32& word : words) word = shuffle(word);
  memcpy(&value, words, sizeof(T));
  return value;
}
template <class T> __device__ T from_lane(T value, int other) {
  return shuffle_words(value, [=](u32 word) { return __shfl_sync(ALL_LANES, word, other); });
}
template <class T> __device__ T from_lane_below(T value, int distance) {
  return shuffle_words(value, [=](u32 word) { return __shfl_up_sync(ALL_LANES, word, distance); });
}

// The first index in [low, high) at which `is_before` turns false.
template <class Index, class Test> __device__ Index bisect(Index low, Index high, Test is_before) {
  while (low < high) {
    Index middle = low + (high - low) / 2;
    if (is_before(middle)) low = middle + 1; else high = middle;
  }
  return low;
}

// Scans a block of THREADS values in a fixed order. Returns the sum of the earlier threads' values.
template <class T> __device__ T scan_block(T value, T& total) {
  __shared__ T warp_totals[THREADS / 32];
  for (int distance = 1; distance < 32; distance *= 2) {
    T below = from_lane_below(value, distance);
    if (lane() >= distance) value = below + value;
  }
  __syncthreads();  // the previous scan has been read
  if (lane() == 31) warp_totals[threadIdx.x / 32] = value;
  __syncthreads();
  T before{};
  total = T{};
  for (int warp = 0; warp < THREADS / 32; warp++) {
    if (warp == threadIdx.x / 32) before = total;
    total = total + warp_totals[warp];
  }
  T in_warp = from_lane_below(value, 1);
  return lane() ? before + in_warp : before;
}

// A float narrower than a double, from its bits: CuPy's -ftz=true would flush its subnormals.
template <int BITS, int MANTISSA> __device__ double widen_float(u32 bits) {
  constexpr u32 TOP = (1u << (BITS - 1 - MANTISSA)) - 1, BIAS = TOP / 2;
  u32 exponent = bits >> MANTISSA & TOP, mantissa = bits & ((1u << MANTISSA) - 1);
  u64 wide_exponent = exponent == TOP ? 2047 : exponent + 1023 - BIAS;
  double size = exponent
      ? __longlong_as_double(wide_exponent << 52 | u64(mantissa) << (52 - MANTISSA))
      : mantissa * __longlong_as_double(u64(1024 - BIAS - MANTISSA) << 52);
  return bits >> (BITS - 1) ? -size : size;
}

__device__ inline double weight_at(const void* weights, int weight_bytes, i64 row) {
  return weight_bytes == 8 ? static_cast<const double*>(weights)[row]
                           : widen_float<32, 23>(static_cast<const u32*>(weights)[row]);
}

struct __align__(16) Record { u64 key; double weight; };  // a negative's weight is negated

#ifdef KEY  // a score format, as in ../../formats.py; INFINITY_BITS is 0 for integers
using Key = KEY;
constexpr int KEY_WIDTH = 8 * sizeof(Key);
constexpr Key SIGN_BIT = Key(1) << (KEY_WIDTH - 1);

__device__ inline Key key_of(Key bits) {
  return INFINITY_BITS && bits & SIGN_BIT ? bits - 1 : bits ^ ZERO_KEY;
}
__device__ inline bool is_nan(Key bits) {
  return INFINITY_BITS && Key(bits & ~SIGN_BIT) > INFINITY_BITS;
}
__device__ inline bool is_suspect(Key bits, u8 role) {
  return role >= SUSPECT || (role != DROPPED && is_nan(bits));
}
#endif
