"""Import this before faiss, whose OpenBLAS takes its slowest kernels on a CPU that is newer than it."""

import os

import tercet

if kernels := {"avx512": "SkylakeX", "avx2": "Haswell"}.get(tercet.info()["simd"]):
    os.environ.setdefault("OPENBLAS_CORETYPE", kernels)
