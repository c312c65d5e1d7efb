# From NumPy arrays to Rows. This file and the others beside it hold the GIL, allocate and raise.
#
# Uses: passes/rows.

cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc

cnp.import_array()


cdef inline double* doubles(cnp.ndarray array) noexcept:
    return <double*>cnp.PyArray_DATA(array) if array is not None else NULL


cdef inline cnp.ndarray new_vector(index count):
    cdef cnp.npy_intp shape = count
    return cnp.PyArray_EMPTY(1, &shape, cnp.NPY_FLOAT64, 0)


cdef inline cnp.ndarray zeroed_vector(index count):
    cdef cnp.npy_intp shape = count
    return cnp.PyArray_ZEROS(1, &shape, cnp.NPY_FLOAT64, 0)


cdef inline cnp.ndarray as_doubles(values):
    """Return a C-ordered float64 array, which may be the one given."""
    return cnp.PyArray_FROM_OTF(values, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST)


cdef inline cnp.ndarray new_matrix(index rows, index columns):
    cdef cnp.npy_intp shape[2]
    shape[0], shape[1] = rows, columns
    return cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0)


cdef cnp.ndarray vector_copy(const double* values, index count):
    if values == NULL:
        return None
    cdef cnp.ndarray vector = new_vector(count)
    copy(doubles(vector), values, count)
    return vector


cdef cnp.ndarray allocate_counted(Arena* arena):
    """Restart an arena that has only counted on memory of that size, which the caller must keep alive."""
    memory = new_vector(arena_size(arena))
    arena[0] = arena_on(doubles(memory))
    return memory


cdef cnp.ndarray checked(object values, index count):
    """Return `values` if it is a C-ordered float64 array of that size, so that a kernel may trust it."""
    cdef cnp.ndarray array = values
    if array is not None and not (
        cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT64 and cnp.PyArray_ISCARRAY_RO(array)
        and cnp.PyArray_SIZE(array) == count
    ):
        raise ValueError(f"expected {count} contiguous float64 values")
    return array


cdef bint describe(object values, Part* part) noexcept:
    """Return False unless `values` is an array, of one column or several, that kernels can read in place."""
    if not cnp.PyArray_CheckExact(values):
        return False
    cdef int kind = cnp.PyArray_TYPE(values), axes = cnp.PyArray_NDIM(values)
    if not (cnp.PyArray_ISBEHAVED_RO(values) and 1 <= axes <= 2):
        return False
    if kind == cnp.NPY_FLOAT64:
        part.storage = FLOAT64
    elif kind == cnp.NPY_FLOAT32:
        part.storage = FLOAT32
    elif kind == cnp.NPY_INT64:
        part.storage = INT64
    elif kind == cnp.NPY_INT32:
        part.storage = INT32
    elif kind == cnp.NPY_UINT8 or kind == cnp.NPY_BOOL:
        part.storage = UINT8
    elif kind == cnp.NPY_INT16 or kind == cnp.NPY_INT8:
        part.storage = INT16 if kind == cnp.NPY_INT16 else INT8
    else:
        return False
    part.data, part.row_stride = cnp.PyArray_BYTES(values), cnp.PyArray_STRIDE(values, 0)
    part.width = cnp.PyArray_DIM(values, 1) if axes == 2 else 1
    part.column_stride = cnp.PyArray_STRIDE(values, 1) if axes == 2 else 0
    return True


cdef bint plain_rows(X, y, weights, Rows* rows, Part* parts) noexcept:
    """Return False unless these are readable arrays of matching shapes, and not empty. The precision is left unset."""
    if not (describe(X, parts) and describe(y, parts + 1)):
        return False
    rows[0] = dense_rows(cnp.PyArray_DIM(X, 0), parts, 2, NULL)
    if weights is not None and not (
        describe(weights, &rows.weights) and cnp.PyArray_NDIM(weights) == 1
        and cnp.PyArray_DIM(weights, 0) == rows.count
    ):
        return False
    return rows.count > 0 and parts[0].width > 0 and parts[1].width > 0 and cnp.PyArray_DIM(y, 0) == rows.count


def reads_in_place(values):
    """Tell whether kernels can read this array without converting it."""
    cdef Part part
    return describe(values, &part)


cdef class View:
    """Some rows of [X y], in memory and readable in place.

    `parts` are arrays of the same length, side by side. If `sparse` is given, it is X's CSR arrays
    (int64 starts, int32 columns, float64 values; already validated), and `parts` hold only y.
    """

    cdef Rows rows
    cdef Part* parts
    cdef index width
    cdef object keep_alive

    def __cinit__(self, list parts, weights, precision, *, bint omit_nan=False, sparse=None):
        cdef index k, count = len(parts[0])
        cdef const int64_t[::1] starts
        cdef const int32_t[::1] columns
        memset(&self.rows, 0, sizeof(Rows))
        self.keep_alive = (tuple(parts), weights, precision, sparse)
        self.parts = <Part*>PyMem_Malloc(len(parts) * sizeof(Part))
        if self.parts == NULL:
            raise MemoryError
        for k in range(len(parts)):
            if not describe(parts[k], self.parts + k) or len(parts[k]) != count:
                raise ValueError("each part must be readable in place, and of one length")
            self.width += self.parts[k].width
        if weights is not None and not (describe(weights, &self.rows.weights) and weights.shape == (count,)):
            raise ValueError("the weights must be readable in place, one for each row")
        if sparse is not None:
            starts, columns = sparse[0], sparse[1]
            self.rows.sparse = Compressed(&starts[0], &columns[0], doubles(checked(sparse[2], len(columns))))
            self.width += len(precision)
        self.rows.count, self.rows.parts, self.rows.part_count = count, self.parts, len(parts)
        self.rows.precision = doubles(checked(precision, len(precision)))
        self.rows.omit_nan = omit_nan

    def __dealloc__(self):
        PyMem_Free(self.parts)

    def __len__(self):
        return self.rows.count
