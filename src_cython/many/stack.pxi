# A stack of problems of one shape.
#
# `pack_part` sees a stack as a matrix with a row for each problem and a column for each of its entries. So packing
# LANES of those rows gives a vector for each entry, with one problem in each lane.
#
# Uses: crossovers, passes/rows, many/results, many/lanes.

cdef struct Stacked:
    # X, y or the weights.
    Part first  # the first problem's; `data` is NULL for no weights
    index step  # to the next problem's, in bytes
    vec* packed
    index row_step, column_step  # in `packed`

cdef struct Stack:
    index count, rows  # problems, and rows in each
    Stacked X, y, weights
    bint in_lanes
    vec* columns  # (1 + width, rows): the roots of the weights, then (x - mean) * root
    double* zeros
    Lanes lanes


cdef inline void lay_out_stack(Stack* stack, Arena* arena, Batch* batch) noexcept nogil:
    cdef index rows = stack.rows, features = batch.problem.features, width = batch.problem.width
    lay_out_batch(batch, arena, rows)
    stack.in_lanes = width <= MOST_LANE_WIDTH and rows * width <= MOST_LANE_ENTRIES
    if stack.in_lanes:
        lay_out_lanes(&stack.lanes, arena, &batch.problem)
        stack.X.packed = <vec*>take(arena, LANES * rows * features)
        stack.y.packed = <vec*>take(arena, LANES * rows * (width - features))
        stack.weights.packed = <vec*>take(arena, LANES * rows)
        stack.columns = <vec*>take(arena, LANES * rows * (1 + width))
        stack.zeros = take(arena, rows * width)


cdef void pack_stacked(Stacked* array, const Stack* stack, index start) noexcept nogil:
    """Pack each problem's entries in the order in which they lie, and in one sweep if they are evenly spaced."""
    cdef const Part* part = &array.first
    cdef bint by_rows = part.width > 1 and fabs(part.column_stride) <= fabs(part.row_stride)
    cdef index length = part.width if by_rows else stack.rows
    cdef index lines = stack.rows if by_rows else part.width
    cdef index inner = part.column_stride if by_rows else part.row_stride
    cdef index outer = part.row_stride if by_rows else part.column_stride
    cdef Lookahead none = NO_LOOKAHEAD
    cdef vec one = splat(1)
    cdef Part line
    cdef index k
    array.row_step, array.column_step = (length if by_rows else 1), (1 if by_rows else length)
    if outer == length * inner:
        length, lines = length * lines, 1
    for k in range(lines):
        line = Part(part.data + k * outer, length, array.step, inner, part.storage)
        pack_part(
            &line, start, min(LANES, stack.count - start), stack.count, stack.zeros, lanes_of(one),
            <double*>(array.packed + k * length), LANES, &none,
        )


cdef void omit_missing(Stack* stack) noexcept nogil:
    """Zero the rows that have a NaN or no weight, as `screen_block` does."""
    cdef Stacked* arrays[2]
    cdef vec* entry
    cdef vec weight
    cdef index i, j, k
    arrays[0], arrays[1] = &stack.X, &stack.y
    for i in range(stack.rows):
        weight = stack.weights.packed[i] if stack.weights.first.data else splat(1)
        weight = zero_where_nan(weight, weight)
        for k in range(2):
            for j in range(arrays[k].first.width):
                weight = zero_where_nan(weight, arrays[k].packed[i * arrays[k].row_step + j * arrays[k].column_step])
        for k in range(2):
            for j in range(arrays[k].first.width):
                entry = arrays[k].packed + i * arrays[k].row_step + j * arrays[k].column_step
                entry[0] = keep_where_nonzero(entry[0], weight)
        stack.weights.packed[i] = weight


cdef struct Pacer:
    # Prefetches later problems a little at each step, since a burst of prefetches would stall the arithmetic.
    size_t next
    index pace


cdef inline Pacer pacer_of(const Stacked* array, index problem, index steps) noexcept nogil:
    """Cover LANES problems, from `problem` on, in `steps` steps of at most a cache line (64 bytes)."""
    return Pacer(<size_t>array.first.data + problem * array.step, min(max(0, LANES * array.step // steps + 1), 64))


cdef inline void keep_pace(Pacer* pacer) noexcept nogil:
    prefetch(<const void*>pacer.next)
    pacer.next += pacer.pace


cdef inline vec dot_in_lanes(const vec* a, const vec* b, index b_step, index count, Pacer* pacer) noexcept nogil:
    cdef vec sums[4]  # independent sums hide the latency of a multiply-add
    cdef index i
    cdef int u
    for u in range(4):
        sums[u] = splat(0)
    for i in range(0, count - 3, 4):
        keep_pace(pacer)
        for u in range(4):
            sums[u] = mul_add(a[i + u], b[(i + u) * b_step], sums[u])
    for i in range(count - count % 4, count):
        sums[0] = mul_add(a[i], b[i * b_step], sums[0])
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline void shift_stacked(
    Stack* stack, const Stacked* array, index position, vec centering, Pacer* pacer,
) noexcept nogil:
    """Centre and weigh the array's columns, which become z[position], z[position + 1] and so on."""
    cdef index rows = stack.rows, row_step = array.row_step, i, j
    cdef const vec* roots = stack.columns
    cdef const vec* values
    cdef vec* column
    cdef vec mean
    for j in range(array.first.width):
        values, column = array.packed + j * array.column_step, stack.columns + (position + j) * rows
        mean = dot_in_lanes(stack.weights.packed, values, row_step, rows, pacer) * centering
        stack.lanes.shift[position + j] = mean
        for i in range(rows):
            keep_pace(pacer)
            column[i] = (values[i * row_step] - mean) * roots[i]


cdef void sum_in_lanes(Stack* stack, const Batch* batch, index start) noexcept nogil:
    cdef index rows = stack.rows, features = batch.problem.features, stride = stack.lanes.stride, i, j
    cdef vec* sums = stack.lanes.sums
    cdef vec* squares = sums + (features + 1) * stride
    cdef vec* z = stack.columns
    cdef index width = batch.problem.width, dots = (features + 2) * width - features * (features + 1) // 2
    # Prefetching runs two sets of lanes ahead. A shift takes a step for each row, and a dot product one in four.
    cdef Pacer for_X = pacer_of(&stack.X, start + 2 * LANES, rows * features + rows // 4 * (features + dots))
    cdef Pacer for_y = pacer_of(&stack.y, start + 2 * LANES, (rows + rows // 4) * (width - features))
    cdef Pacer for_weights = pacer_of(&stack.weights, start + 2 * LANES, rows)
    cdef vec centering
    pack_stacked(&stack.X, stack, start)
    pack_stacked(&stack.y, stack, start)
    if stack.weights.first.data:
        pack_stacked(&stack.weights, stack, start)
    if batch.omit_nan:
        omit_missing(stack)
    if stack.weights.first.data or batch.omit_nan or start == 0:  # otherwise the first lanes' weights still hold
        squares[0] = splat(0)
        for i in range(rows):
            keep_pace(&for_weights)
            z[i] = vector_sqrt(stack.weights.packed[i])
            squares[0] += keep_where_nonzero(splat(1), z[i])
        sums[0] = dot_in_lanes(z, z, 1, rows, &for_weights)
    centering = splat(1) / sums[0] if batch.problem.centered else splat(0)
    shift_stacked(stack, &stack.X, 1, centering, &for_X)
    shift_stacked(stack, &stack.y, 1 + features, centering, &for_y)
    for j in range(1, 1 + width):
        for i in range(min(j, 1 + features)):
            sums[i * stride + j] = dot_in_lanes(z + j * rows, z + i * rows, 1, rows, &for_X)
        squares[j] = dot_in_lanes(z + j * rows, z + j * rows, 1, rows, &for_X)


cdef inline Part part_of_problem(const Stacked* array, index problem) noexcept nogil:
    cdef Part part = array.first
    if part.data:
        part.data += problem * array.step
    return part


cdef void solve_from_stack(Batch* batch, const Stack* stack, index problem, index place) noexcept nogil:
    cdef Part parts[2]
    cdef Rows rows = dense_rows(stack.rows, parts, 2, batch.precision)
    parts[0], parts[1] = part_of_problem(&stack.X, problem), part_of_problem(&stack.y, problem)
    rows.weights, rows.omit_nan = part_of_problem(&stack.weights, problem), batch.omit_nan
    solve_one(batch, &rows, place)


cdef void solve_stack(Batch* batch, Stack* stack, index first_place) noexcept nogil:
    cdef Lanes* lanes = &stack.lanes
    cdef index start, i
    cdef int lane, doubts
    if not stack.in_lanes:
        for i in range(stack.count):
            solve_from_stack(batch, stack, i, first_place + i)
        return
    open_lanes(lanes, batch)
    clear(stack.zeros, stack.rows * batch.problem.width)
    for i in range(stack.rows):
        stack.weights.packed[i] = splat(1)
    for start from 0 <= start < stack.count by LANES:
        sum_in_lanes(stack, batch, start)
        lanes.filled = min(LANES, stack.count - start)
        lanes.terms = stack.rows / 16.0  # four sums of rows / 4 terms have the rounding of one sum of this many
        for lane in range(LANES):
            lanes.places[lane] = first_place + start + lane
        doubts = solve_lanes(batch, lanes)
        for lane in range(LANES if doubts else 0):
            if doubts >> lane & 1:
                solve_from_stack(batch, stack, start + lane, first_place + start + lane)
