"""The sizes at which the backends change method. Tests lower them.

Counts and unweighted ROC AUC do not depend on them. A floating-point sum may differ in its last
bits, and a seeded bootstrap draws other resamples.
"""

CPU_BLOCK = 1 << 18  # rows per NumPy call: fits the cache, and threads seldom wait for the GIL
CPU_THREAD_BYTES = 1 << 19  # a thread sorts at least this much
CPU_THREAD_BLOCKS = 10  # beyond two threads, a pass has at least this many blocks for each
CPU_MAX_THREADS = 8  # for a sort
CPU_MAP_THREADS = 4  # for all other work: its NumPy calls are short, so more would wait for the GIL
CPU_SMALL_ROWS = 1 << 12  # below this, the number of NumPy calls matters more than their speed
CPU_SMALL_TALLY = 1 << 15  # the same, for a tally that needs row numbers and for sums over a tally
CPU_SCRATCH_ROWS = 1 << 13  # up to here, malloc reuses temporaries by itself
CPU_STRIP_CELLS = 1 << 20  # a matrix is ranked in strips of columns with about this many cells
CPU_BUFFER_CELLS = 1 << 24  # streamed negatives that are sorted at a time
CPU_TALL_ROWS = 1 << 14  # from here, a column is faster to rank alone than as one segment of many

RARE_POSITIVE_ROWS = 1 << 17  # from here, an Evaluation with few positives keeps no whole tally
HISTOGRAM_ROWS = 1 << 16  # from here, counting 16-bit scores beats sorting them

GPU_BLOCK = 1 << 30  # some CuPy primitives count in 32 bits
GPU_STRIP_CELLS = 1 << 27
GPU_BUFFER_CELLS = 1 << 27
GPU_TALL_ROWS = 1 << 22
GPU_ALL_PAIRS_ROWS = 1 << 14  # up to here, one launch that compares every pair beats a sort
GPU_SPANS = 2048  # blocks in a scan; fixed, so that sums have one order on every card
GPU_CHUNK = 256  # the fewest entries that one warp sums for a long segment
GPU_UPLOAD_BYTES = 1 << 25  # each of the two pinned buffers that host input passes through
GPU_AUTO_CELLS = 300_000  # from here, ``device="auto"`` moves host data to a GPU that is in use,
GPU_START_CELLS = 50_000_000  # and from here it starts CUDA to do so

STREAM_REVIEW_BYTES = 1 << 18  # from here, a stream looks for repeated scores to count
GPU_STREAM_REVIEW_BYTES = 1 << 30  # the same within an update on a GPU, where it means a wait
GPU_BACKLOG_BYTES = 1 << 26  # of small batches that wait to be checked together
GPU_STREAM_CHUNK = 1 << 12  # the fewest rows that a stream reserves room for
