// For rows that do not fit in a word. A record is all that the scan needs of a row but a 64-bit
// key's segment, so that one gather puts the rows in order.

struct Found { u64 dropped, is_suspect; };

// A dropped row gets the greatest `sort_keys`. Up to 32 bits, a key has its segment above it.
extern "C" __global__ void make_records(
    const Key* scores, i64 stride, const u8* roles, const void* weights, i64 weight_bytes,
    const SEGMENT* segments, i64 n, u64* sort_keys, Record* records, Found* found) {
  __shared__ u32 block_dropped;
  if (!threadIdx.x) block_dropped = 0;
  __syncthreads();
  if (i64 i = thread_number(); i < n) {
    Key bits = scores[i * stride];
    if (is_suspect(bits, roles[i])) found->is_suspect = 1;
    u64 key = key_of(bits) | (KEY_WIDTH <= 32 && segments ? u64(segments[i]) << 32 : 0);
    double weight = weights ? weight_at(weights, weight_bytes, i) : 1;
    sort_keys[i] = roles[i] == DROPPED ? ~0ull : key;
    records[i] = {key, roles[i] == POSITIVE ? weight : -weight};
    if (roles[i] == DROPPED) atomicAdd(&block_dropped, 1u);
  }
  __syncthreads();
  if (!threadIdx.x && block_dropped) atomicAdd(&found->dropped, u64(block_dropped));
}

extern "C" __global__ void gather_records(
    const Record* records, const i64* order, i64 n, Record* sorted) {
  if (i64 i = thread_number(); i < n) sorted[i] = records[order[i]];
}
