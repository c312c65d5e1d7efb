# Part of the factor A = L D L' of a sparse positive semidefinite matrix, in greedy order of least degree.
#
# A front is a node of least degree and its neighbours. Further pivots are taken from the front while their degree is no
# greater, as in a band or a clique. Their columns are kept in a dense panel, so that the rows of the neighbours are
# searched once for all of them. The rows that are left at the end are the Schur complement.
#
# Uses: crossovers, linalg/graph.

cdef enum:
    LEAST_FRONT_PIVOTS = 8  # that a front has room for
    MOST_FRONT_PIVOTS = 32
    FRONT_CHUNK = 4 * LANES  # independent sums, which hide the latency of a multiply-add
    HUB_RATIO = 4  # a row this many times as long as the front is appended to, and not searched

cdef struct Front:
    index degree  # of the first pivot; the front never holds more nodes than this, beside its pivots
    index pivots, width, stride
    index reserved  # the room that the members' rows may need
    int32_t* members  # by slot; NO_NODE once eliminated
    int32_t* outside  # a member's neighbours that are not in the front, roughly
    int32_t* met_by  # the last row in which a slot was found
    int32_t* slots_left
    double* panel  # a column of L sqrt(D) for each pivot, by slot
    double* update

cdef struct SparseFactor:
    # A null pivot has an inverse of zero, and an empty column.
    index count, room
    int32_t* order
    double* inverse_pivots
    int64_t* starts
    int32_t* rows
    double* multipliers  # the columns of -L


cdef void lay_out_front(Front* f, Arena* arena, const Graph* g) noexcept nogil:
    """Every row is as long as the least degree, so its square fits in the graph's room."""
    cdef index widest = round_up(<index>sqrt(g.room) + MOST_FRONT_PIVOTS + 1, FRONT_CHUNK)
    f.members, f.outside = take_integers(arena, widest), take_integers(arena, widest)
    f.slots_left, f.panel = take_integers(arena, widest), take(arena, MOST_FRONT_PIVOTS * widest)
    # These two can be indexed by the negative slots as well, which saves the search a branch.
    f.met_by, f.update = take_integers(arena, widest + LINE) + LINE, take(arena, widest + LINE) + LINE


cdef inline bint is_hub(const Front* f, const Node* node) noexcept nogil:
    return node.length > HUB_RATIO * (f.degree + LEAST_FRONT_PIVOTS)


cdef inline void join_front(Graph* g, Front* f, index u) noexcept nogil:
    cdef const Node* node = g.nodes + u
    cdef index slot = f.width, outside = 0, at
    cdef int32_t other
    unfile_node(g, u)
    if is_hub(f, node):
        outside = node.length  # so many that it is never the next pivot
    else:
        tidy_row(g, u)
        for at in range(node.start, node.start + node.length):
            other = g.slots[g.columns[at]]
            outside += other == OUTSIDE_FRONT
            if other >= 0:
                f.outside[other] -= 1
    g.slots[u], f.members[slot], f.outside[slot], f.met_by[slot] = slot, u, outside, NO_NODE
    f.width += 1


cdef inline bint admit_neighbours(Graph* g, Front* f, const SparseFactor* L, index pivot) noexcept nogil:
    """Bring the pivot's neighbours into the front, unless its degree is too great or there is no room."""
    cdef const Node* node = g.nodes + pivot
    cdef index degree = f.width - f.pivots - 1, reserved = f.reserved, at
    for at in range(node.start, node.start + node.length):
        if g.slots[g.columns[at]] == OUTSIDE_FRONT:
            degree += 1
            reserved += room_to_extend(g.nodes + g.columns[at], f.degree)
    if degree > f.degree or g.used + reserved > g.room or L.starts[L.count] + degree > L.room:
        return False
    f.reserved = reserved
    for at in range(node.start, node.start + node.length):
        if g.slots[g.columns[at]] == OUTSIDE_FRONT:
            join_front(g, f, g.columns[at])
    return True


cdef inline void sum_updates(const Front* f, index slot, double* update) noexcept nogil:
    """Write what the front's pivots add to that member's row, by slot."""
    cdef vec sums[4]
    cdef const double* column
    cdef index first, k
    cdef int v
    for first from 0 <= first < f.width by FRONT_CHUNK:
        for v in range(4):
            sums[v] = splat(0)
        for k in range(f.pivots):
            column = f.panel + k * f.stride
            for v in range(4):
                sums[v] = mul_add(splat(-column[slot]), load(column + first + v * LANES), sums[v])
        for v in range(4):
            store(update + first + v * LANES, sums[v])


cdef index eliminate_member(Graph* g, Front* f, SparseFactor* L, index slot, const double* floors) noexcept nogil:
    """Append that member's column to the factor. Return the slot of the member that now has the least degree."""
    cdef index pivot = f.members[slot], end = L.starts[L.count], best = NO_NODE, fewest = f.degree + 1, at, s
    cdef const Node* node = g.nodes + pivot
    cdef double* column = f.panel + f.pivots * f.stride
    clear(column, f.stride)
    sum_updates(f, slot, column)
    g.slots[pivot], f.members[slot] = ELIMINATED, NO_NODE
    for at in range(node.start, node.start + node.length):
        s = g.slots[g.columns[at]]
        if s >= 0:
            column[s] += g.values[at]
    cdef double value = g.diagonal[pivot] + column[slot]
    cdef double inverse = 1 / value if value > floors[pivot] else 0, root = sqrt(inverse)
    for s in range(f.width):
        if f.members[s] != NO_NODE:
            L.rows[end], L.multipliers[end] = f.members[s], -inverse * column[s]
            end += inverse != 0
            column[s] *= root
            if f.outside[s] < fewest:
                best, fewest = s, f.outside[s]
    L.order[L.count], L.inverse_pivots[L.count], L.starts[L.count + 1] = pivot, inverse, end
    L.count += 1
    f.pivots += 1
    return best


cdef inline void merge_update(Graph* g, Front* f, int32_t u, index members_left) noexcept nogil:
    cdef Node* node = g.nodes + u
    cdef index end = node.start, met = 1, at
    cdef int32_t column, s
    for at in range(node.start, node.start + node.length):
        column = g.columns[at]
        s = g.slots[column]
        g.columns[end], g.values[end], f.met_by[s] = column, g.values[at] + f.update[s], u
        end += s != ELIMINATED
        met += s >= 0
    g.work += 2 * VISIT_COST * node.length  # with the search as it joined the front
    node.length, f.met_by[g.slots[u]] = end - node.start, u
    if met < members_left:
        extend_row(g, node, members_left - met)
        end = node.start + node.length
        for at in range(members_left):
            s = f.slots_left[at]
            if f.met_by[s] != u:
                g.columns[end], g.values[end] = f.members[s], f.update[s]
                end += 1
    node.length = node.degree = end - node.start


cdef inline void append_update(Graph* g, const Front* f, int32_t u, index members_left) noexcept nogil:
    cdef Node* node = g.nodes + u
    cdef index i, s
    extend_row(g, node, members_left - 1)
    for i in range(members_left):
        s = f.slots_left[i]
        if f.members[s] != u:
            add_to_hub(g, u, f.members[s], f.update[s])
    node.degree = max(node.degree - f.pivots, 0)
    if node.length > 2 * node.degree:
        tidy_row(g, u)


cdef bint eliminate_front(Graph* g, Front* f, SparseFactor* L, const double* floors) noexcept nogil:
    """Return False if there was no room."""
    cdef index first = node_of_least_degree(g), slot = 0, members_left = 0, i, u
    f.degree, f.pivots, f.width, f.reserved = g.nodes[first].degree, 0, 0, 0
    cdef index most_pivots = min(max(f.degree, LEAST_FRONT_PIVOTS), MOST_FRONT_PIVOTS)
    f.stride, f.update[OUTSIDE_FRONT], f.update[ELIMINATED] = round_up(f.degree + most_pivots, FRONT_CHUNK), 0, 0
    join_front(g, f, first)
    while f.pivots < most_pivots and slot != NO_NODE and admit_neighbours(g, f, L, f.members[slot]):
        slot = eliminate_member(g, f, L, slot, floors)
    for slot in range(f.width):
        f.slots_left[members_left] = slot
        members_left += f.members[slot] != NO_NODE
    for i in range(members_left):
        slot = f.slots_left[i]
        u = f.members[slot]
        sum_updates(f, slot, f.update)
        g.diagonal[u] += f.update[slot]
        if is_hub(f, g.nodes + u):
            append_update(g, f, u, members_left)
        else:
            merge_update(g, f, u, members_left)
    for i in range(members_left):
        u = f.members[f.slots_left[i]]
        g.slots[u] = OUTSIDE_FRONT
        file_node(g, u, g.nodes[u].degree)
    g.work += <double>f.width * f.width * (VISIT_COST + <double>f.pivots / FRONT_PRODUCTS_PER_COST)
    return f.pivots > 0


cdef inline double step_cost(index nodes, index entries) noexcept nogil:
    """Return the work of a step of conjugate gradients, for one right-hand side."""
    return entries + <double>STEP_NODE_COST * nodes + STEP_CALL_COST


cdef double eliminate_nodes(
    Graph* g, Front* f, SparseFactor* L, const double* floors, double most_work, double growth, double least_cost,
) noexcept nogil:
    """Go on until the work or the room runs out, or a step of CG would cost `growth` times its least.

    Return that least. A pivot that is not above its floor is null.
    """
    cdef double cost
    L.count = L.starts[0] = 0
    while g.nodes_left and g.work < most_work:
        cost = step_cost(g.nodes_left, g.nodes_left + g.entries_left)
        least_cost = min(least_cost, cost)
        if cost > growth * least_cost or not eliminate_front(g, f, L, floors):
            break
    return least_cost
