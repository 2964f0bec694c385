// For the kernels that evaluate a traced formula, other than those of sums.cu.

// As NumPy's, which pass NaN on.
template <class T> __device__ T minimum(T a, T b) { return a < b || a != a ? a : b; }
template <class T> __device__ T maximum(T a, T b) { return a > b || a != a ? a : b; }
