// Each row's role. Labels and weights are compared as bits: LABEL and WEIGHT are unsigned types.

using Label = LABEL;
using Weight = WEIGHT;
constexpr int ITEMS = 4;

// `wanted` has a bit for each of the three labels that is in use. A float label has a
// `label_sign`, so that -0.0 can be read as 0.0.
extern "C" __global__ void assign_roles(
    const Label* __restrict__ labels, const u8* __restrict__ keep,
    const Weight* __restrict__ weights, i64 n, Label positive, Label negative, Label ignored,
    i64 wanted, Label label_sign, Weight infinity, u8* __restrict__ roles) {
  i64 first = i64(blockIdx.x) * THREADS * ITEMS + threadIdx.x;
  u8 found[ITEMS];
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    i64 i = min(first + item * THREADS, n - 1);
    Label label = labels[i] == label_sign ? 0 : labels[i];
    u8 kept = keep ? keep[i] : 1;
    Weight weight = weights ? weights[i] : 1;
    u8 role = wanted & 1 && label == positive ? POSITIVE
            : wanted & 2 && label == negative ? NEGATIVE : SUSPECT;
    if (kept > 1 || weight >= infinity) role = SUSPECT;
    if (!kept || !Weight(weight << 1) || (wanted & 4 && label == ignored)) role = DROPPED;
    found[item] = role;
  }
#pragma unroll
  for (int item = 0; item < ITEMS; item++)
    if (first + item * THREADS < n) roles[first + item * THREADS] = found[item];
}

// Integer labels as int32, and which of `size` classes appear. `found[size]` is for any other label.
extern "C" __global__ void find_classes(
    const Label* labels, i64 n, i64 size, i32* classes, u8* found) {
  i64 i = thread_number();
  if (i >= n) return;
  u64 number = labels[i] >> (8 * sizeof(Label) - 1) ? size : min(u64(labels[i]), u64(size));
  classes[i] = number;
  if (!found[number]) found[number] = 1;
}
