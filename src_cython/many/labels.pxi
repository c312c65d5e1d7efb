# Numbering labels of a fixed size by their bytes, in order of first appearance, and ordering rows by those numbers.

cdef enum:
    LABELS_AHEAD = 48  # A label's entry in a large table is fetched this many rows before it is needed.

cdef struct Numbering:
    int bits  # there are 2 ** bits slots, and room for half as many labels
    int32_t* slots  # a label's number plus one, or zero
    uint64_t* hashes  # this and the next two are indexed by a label's number
    index* first_rows
    index* sizes
    index count
    bint in_runs  # each label's rows are adjacent


cdef inline uint64_t hash_label(const char* label, index size) noexcept nogil:
    """Labels of up to eight bytes never share a hash. The factor, 2^64 over the golden ratio, spreads out counters."""
    cdef uint64_t total = 0, word
    cdef index i
    for i in range(0, size, 8):
        word = 0
        memcpy(&word, label + i, min(8, size - i))
        total = (total ^ total >> 29 ^ word) * 0x9E3779B97F4A7C15ULL  # the shift mixes high bits into low ones
    return total


cdef inline bint number_sized_labels(
    Numbering* seen, const char* labels, index size, index rows, int32_t* numbers,
) noexcept nogil:
    cdef index mask = (<index>1 << seen.bits) - 1, count = 0, row, slot
    cdef int shift = 64 - seen.bits
    cdef int32_t* slots = seen.slots
    cdef uint64_t* hashes = seen.hashes
    cdef index* sizes = seen.sizes
    cdef int32_t number
    cdef uint64_t key
    cdef bint in_runs = True
    for row in range(rows):
        key = hash_label(labels + row * size, size)
        slot = key >> shift
        while True:
            number = slots[slot] - 1
            if number < 0:
                if 2 * count > mask:
                    return False
                number, slots[slot], hashes[count], seen.first_rows[count] = count, count + 1, key, row
                sizes[count] = 0
                count += 1
                break
            if hashes[number] == key and (
                size <= 8 or memcmp(labels + row * size, labels + seen.first_rows[number] * size, size) == 0
            ):
                break
            slot = (slot + 1) & mask
        numbers[row] = number
        sizes[number] += 1
        in_runs &= number == count - 1
    seen.count, seen.in_runs = count, in_runs
    return True


cdef bint number_labels(Numbering* seen, const char* labels, index size, index rows, int32_t* numbers) noexcept nogil:
    """Return False if there are too few slots. They must start as zero."""
    if size == 8:  # a constant size turns the hash's `memcpy` into one load
        return number_sized_labels(seen, labels, 8, rows, numbers)
    if size == 4:
        return number_sized_labels(seen, labels, 4, rows, numbers)
    return number_sized_labels(seen, labels, size, rows, numbers)


ctypedef fused counter:
    int64_t
    int32_t
    int16_t
    int8_t


cdef void number_counters(
    Numbering* seen, const counter* labels, int64_t least, index rows, int32_t* numbers,
) noexcept nogil:
    """As `number_labels`, with no hashing. Each integer from the least has two slots: its number, and its size."""
    cdef int32_t* slots = seen.slots
    cdef int32_t* own
    cdef index* first_rows = seen.first_rows
    cdef index count = 0, row
    cdef int32_t number
    cdef bint in_runs = True
    for row in range(rows):
        prefetch_near(slots + 2 * (labels[min(row + LABELS_AHEAD, rows - 1)] - least))
        own = slots + 2 * (labels[row] - least)
        number = own[0] - 1
        if number < 0:
            number, own[0], first_rows[count] = count, count + 1, row
            count += 1
        numbers[row] = number
        own[1] += 1
        in_runs &= number == count - 1
    for row in range(count):
        seen.sizes[row] = slots[2 * (labels[first_rows[row]] - least) + 1]
    seen.count, seen.in_runs = count, in_runs


cdef void order_rows(const int32_t* numbers, index rows, index* cursors, index* order) noexcept nogil:
    """A counting sort. Each group's rows go from its cursor on; a group whose cursor is negative is left out."""
    cdef index row
    cdef index* cursor
    for row in range(rows):
        prefetch(cursors + numbers[min(row + LABELS_AHEAD, rows - 1)])
        cursor = cursors + numbers[row]
        if cursor[0] >= 0:
            order[cursor[0]] = row
            cursor[0] += 1
