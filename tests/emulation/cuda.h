// CUDA's keywords and intrinsics for g++. It includes nothing, so that a kernel compiles quickly
// and, as under NVRTC, cannot lean on the standard library.

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __grid_constant__
#define __align__(n) __attribute__((aligned(n)))
#define __shared__ static  // blocks run one after another

using size_t = decltype(sizeof 0);
struct dim3 { unsigned x; };
struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct alignas(8) int2 { int x, y; };
struct alignas(16) int4 { int x, y, z, w; };
struct alignas(16) float4 { float x, y, z, w; };
struct alignas(16) double2 { double x, y; };
struct alignas(16) ulonglong2 { unsigned long long x, y; };
inline uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }
inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }
constexpr int warpSize = 32;

extern "C" {
extern const dim3 threadIdx, blockIdx, blockDim, gridDim;
extern char emulation_dynamic_shared[];
unsigned emulation_sync_block(int line, bool vote);
unsigned long long emulation_shuffle(unsigned mask, unsigned long long value, unsigned lane);
unsigned emulation_match(unsigned mask, unsigned long long value, unsigned long long wanted);
}

namespace emulation {
template <class To, class From> To bits_as(From value) {
  To result{};
  __builtin_memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return result;
}
template <class T> T shuffle(unsigned mask, T value, unsigned lane) {
  auto promoted = +value;  // CUDA shuffles numbers only
  return bits_as<decltype(promoted)>(
      emulation_shuffle(mask, bits_as<unsigned long long>(promoted), lane));
}
inline unsigned lane() { return threadIdx.x & 31; }
template <class T> struct Same { using Type = T; };
}  // namespace emulation

// Barriers and warp collectives

#define __syncthreads() ((void)emulation_sync_block(__LINE__, false))
#define __syncthreads_count(vote) ((int)emulation_sync_block(__LINE__, vote))
#define __syncthreads_or(vote) (__syncthreads_count(vote) != 0)
#define __syncthreads_and(vote) (__syncthreads_count(!(vote)) == 0)
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __syncwarp(unsigned mask = ~0u) { emulation_match(mask, 0, 0); }
inline unsigned __ballot_sync(unsigned mask, int vote) { return emulation_match(mask, !!vote, 1); }
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

template <class T> unsigned __match_any_sync(unsigned mask, T value) {
  auto bits = emulation::bits_as<unsigned long long>(value);
  return emulation_match(mask, bits, bits);
}
template <class T> T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
  return emulation::shuffle(mask, value, (emulation::lane() & -width) | (lane & (width - 1)));
}
template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned by, int width = 32) {
  unsigned lane = emulation::lane();
  return emulation::shuffle(mask, value, (lane & (width - 1)) >= by ? lane - by : lane);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, unsigned by, int width = 32) {
  unsigned lane = emulation::lane();
  return emulation::shuffle(mask, value, (lane & (width - 1)) + by < width ? lane + by : lane);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int bits) {
  return emulation::shuffle(mask, value, emulation::lane() ^ bits);
}

// Arithmetic

template <class A, class B> auto min(A a, B b) { return b < a || a != a ? b : a; }
template <class A, class B> auto max(A a, B b) { return b > a || a != a ? b : a; }
template <class T> T abs(T x) { return x < 0 ? -x : x; }
template <class T> bool isnan(T x) { return __builtin_isnan(x); }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
extern "C" {
double fmin(double, double), fmax(double, double), fabs(double), fma(double, double, double);
double sqrt(double), exp(double), log(double), log1p(double), floor(double), ldexp(double, int);
float fminf(float, float), fmaxf(float, float), fabsf(float), expf(float), logf(float);
void* memcpy(void*, const void*, size_t);
}
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(unsigned long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(unsigned x) { return __builtin_ffs(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}

inline long long __double_as_longlong(double x) { return emulation::bits_as<long long>(x); }
inline double __longlong_as_double(long long x) { return emulation::bits_as<double>(x); }
inline unsigned __float_as_uint(float x) { return emulation::bits_as<unsigned>(x); }
inline int __float_as_int(float x) { return emulation::bits_as<int>(x); }
// CuPy compiles with -ftz=true, under which any arithmetic on a subnormal result sees zero.
inline float __uint_as_float(unsigned x) {
  return emulation::bits_as<float>(x & 0x7F800000 ? x : x & 0x80000000);
}
inline float __int_as_float(int x) { return __uint_as_float(x); }

// Memory. Threads switch only at barriers, so every update is atomic.

template <class T> T __ldg(const T* at) { return *at; }
template <class T> T __ldcs(const T* at) { return *at; }

#define EMULATION_ATOMIC(name, updated)                                        \
  template <class T> T name(T* at, typename emulation::Same<T>::Type value) { \
    T old = *at;                                                               \
    *at = updated;                                                             \
    return old;                                                                \
  }
EMULATION_ATOMIC(atomicAdd, old + value)
EMULATION_ATOMIC(atomicSub, old - value)
EMULATION_ATOMIC(atomicOr, old | value)
EMULATION_ATOMIC(atomicAnd, old & value)
EMULATION_ATOMIC(atomicMin, min(old, value))
EMULATION_ATOMIC(atomicMax, max(old, value))
EMULATION_ATOMIC(atomicExch, value)

// What kernels.py and the scheduler need to know of a kernel

extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], __bss_start[], _end[];

namespace emulation {
struct Parameter { char kind; int size, element_size; };
struct Entry {
  void (*run)(void**);
  char *image_begin, *shared_begin, *shared_end;
  const Parameter* parameters;
  int parameter_count;
};

template <class T> constexpr int number_size = __is_class(T) ? 0 : sizeof(T);
template <> constexpr int number_size<void> = 0;
template <> constexpr int number_size<const void> = 0;
template <class T> constexpr Parameter parameter{__is_class(T) ? 's' : 'i', sizeof(T)};
template <> constexpr Parameter parameter<float>{'f', 4};
template <> constexpr Parameter parameter<double>{'f', 8};
template <class T> constexpr Parameter parameter<T*>{'p', 8, number_size<T>};

template <class T> __attribute__((no_sanitize("kernel-address", "alignment"), noinline))
T argument(void** arguments, int i) { return *(T*)arguments[i]; }

template <auto kernel, class... A> struct Caller {
  static constexpr Parameter parameters[] = {parameter<A>..., {}};
  template <int... I> static void call(void** arguments) { kernel(argument<A>(arguments, I)...); }
  static constexpr Entry entry{
      call<__integer_pack(int(sizeof...(A)))...>, __ehdr_start, __bss_start, _end, parameters,
      sizeof...(A)};
};
template <auto kernel, class... A> constexpr Entry entry_of(void (*)(A...)) {
  return Caller<kernel, A...>::entry;
}
}  // namespace emulation

#define EMULATION_ENTRY(name)                                               \
  extern "C" __attribute__((externally_visible)) constexpr emulation::Entry \
      emulation_entry = emulation::entry_of<name>(name);
