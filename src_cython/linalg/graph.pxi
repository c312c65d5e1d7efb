# A sparse symmetric matrix whose rows change as unknowns are eliminated, and whose nodes are filed by degree.
#
# A hub's row is too long to search at each change. Changes are appended to it instead, so it may repeat a column or
# name an eliminated node. It is tidied once half of it may be waste, which costs a constant for each change.
#
# Uses: crossovers, passes/rows.

cdef enum:
    NO_NODE = -1
    OUTSIDE_FRONT = -1  # the slot of a node that is left, and is not beside the current pivots
    ELIMINATED = -2
    HINTS = 4096  # a power of two

cdef struct Node:
    index start, length, capacity  # of its row, which leaves out the diagonal
    int32_t degree  # equals `length` if the row is tidy, and is otherwise a lower bound
    int32_t before, after  # among the nodes of that degree
    int32_t place  # in the row that is being tidied

cdef struct Graph:
    index size, room, used
    index nodes_left, entries_left, least_degree
    Node* nodes
    int32_t* slots
    int32_t* first_of_degree
    int32_t* columns
    double* values
    double* diagonal
    index* hints  # by a hash of the row and the column: where in the row that entry was last appended
    double work  # so far


cdef inline int32_t* take_integers(Arena* arena, index count) noexcept nogil:
    return <int32_t*>take(arena, (count + 1) // 2)


cdef void lay_out_graph(Graph* g, Arena* arena, index size, index entries) noexcept nogil:
    """The room is enough to load the rows, and to move them all for a first elimination."""
    g.size, g.room = size, 6 * (entries + size)
    g.nodes = <Node*>take(arena, size * sizeof(Node) // sizeof(double))
    g.slots, g.first_of_degree = take_integers(arena, size), take_integers(arena, size + 1)
    g.columns, g.values, g.diagonal = take_integers(arena, g.room), take(arena, g.room), take(arena, size)
    g.hints = <index*>take(arena, HINTS)


cdef inline index capacity_for(index length) noexcept nogil:
    return length + length // 2 + 1


cdef inline void file_node(Graph* g, index u, index degree) noexcept nogil:
    """The last node filed is the first taken, so that elimination works along a band from one place."""
    cdef Node* node = g.nodes + u
    node.degree, node.before, node.after = degree, NO_NODE, g.first_of_degree[degree]
    if node.after != NO_NODE:
        g.nodes[node.after].before = u
    g.first_of_degree[degree], g.least_degree = u, min(g.least_degree, degree)
    g.nodes_left += 1
    g.entries_left += degree


cdef inline void unfile_node(Graph* g, index u) noexcept nogil:
    cdef const Node* node = g.nodes + u
    if node.before == NO_NODE:
        g.first_of_degree[node.degree] = node.after
    else:
        g.nodes[node.before].after = node.after
    if node.after != NO_NODE:
        g.nodes[node.after].before = node.before
    g.nodes_left -= 1
    g.entries_left -= node.degree


cdef void load_graph(Graph* g, const Compressed* matrix, const double* diagonal, const double* floors) noexcept nogil:
    """Leave out each node whose diagonal is not above its floor."""
    cdef index u, at, end
    cdef int32_t column
    g.used = g.nodes_left = g.entries_left = g.least_degree = 0
    g.work = 0
    memset(g.hints, 0, HINTS * sizeof(index))
    copy(g.diagonal, diagonal, g.size)
    for u in range(g.size):
        g.slots[u], g.first_of_degree[u] = OUTSIDE_FRONT if diagonal[u] > floors[u] else ELIMINATED, NO_NODE
    for u in range(g.size):
        if g.slots[u] == ELIMINATED:
            continue
        end = g.used
        for at in range(matrix.starts[u], matrix.starts[u + 1]):
            column = matrix.columns[at]
            g.columns[end], g.values[end] = column, matrix.values[at]
            end += (column != u) & (g.slots[column] != ELIMINATED)
        g.nodes[u] = Node(g.used, end - g.used, capacity_for(end - g.used), 0, NO_NODE, NO_NODE, NO_NODE)
        g.used += g.nodes[u].capacity
        file_node(g, u, g.nodes[u].length)


cdef void tidy_row(Graph* g, index u) noexcept nogil:
    """Sum the repeats and drop the eliminated nodes. The node must not be filed meanwhile."""
    cdef Node* node = g.nodes + u
    cdef int32_t* columns = g.columns + node.start
    cdef double* values = g.values + node.start
    cdef index kept = 0, at
    cdef int32_t column
    if node.length == node.degree:
        return
    for at in range(node.length):
        column = columns[at]
        if g.slots[column] == ELIMINATED:
            continue
        if g.nodes[column].place == NO_NODE:
            g.nodes[column].place, columns[kept], values[kept] = kept, column, values[at]
            kept += 1
        else:
            values[g.nodes[column].place] += values[at]
    for at in range(kept):
        g.nodes[columns[at]].place = NO_NODE
    g.work += VISIT_COST * node.length
    node.length = node.degree = kept


cdef inline index room_to_extend(const Node* node, index count) noexcept nogil:
    return capacity_for(node.length + count) if node.length + count > node.capacity else 0


cdef inline void extend_row(Graph* g, Node* node, index count) noexcept nogil:
    """Make room for `count` more entries. The caller has checked that the graph has it."""
    cdef index capacity = room_to_extend(node, count)
    if capacity:
        memcpy(g.columns + g.used, g.columns + node.start, node.length * sizeof(int32_t))
        copy(g.values + g.used, g.values + node.start, node.length)
        node.start, node.capacity = g.used, capacity
        g.used += capacity


cdef inline void add_to_hub(Graph* g, index u, int32_t column, double value) noexcept nogil:
    """The entries between hubs change at nearly every pivot, so a hint spares most of their repeats."""
    cdef Node* node = g.nodes + u
    cdef index* hint = g.hints + ((u * 67 + column) & (HINTS - 1))
    if hint[0] < node.length and g.columns[node.start + hint[0]] == column:
        g.values[node.start + hint[0]] += value
    else:
        hint[0], g.columns[node.start + node.length], g.values[node.start + node.length] = node.length, column, value
        node.length += 1


cdef index node_of_least_degree(Graph* g) noexcept nogil:
    """Return one whose row is tidy. Some node must be left."""
    cdef index u
    while True:
        while g.first_of_degree[g.least_degree] == NO_NODE:
            g.least_degree += 1
        u = g.first_of_degree[g.least_degree]
        if g.nodes[u].length == g.nodes[u].degree:
            return u
        unfile_node(g, u)
        tidy_row(g, u)
        file_node(g, u, g.nodes[u].degree)


cdef index list_nodes_left(Graph* g, index* left) noexcept nogil:
    """Renumber them in their slots, which ends the elimination. Return a bound on their entries, with the diagonal."""
    cdef index count = 0, entries = 0, u
    for u in range(g.size):
        if g.slots[u] != ELIMINATED:
            tidy_row(g, u)
            left[count], g.slots[u] = u, count
            count += 1
            entries += g.nodes[u].length + 1
    return entries


cdef void write_rows_left(
    const Graph* g, const index* left, int64_t* starts, int32_t* columns, double* values,
) noexcept nogil:
    cdef index end = 0, i, at
    cdef const Node* node
    starts[0] = 0
    for i in range(g.nodes_left):
        node, columns[end], values[end] = g.nodes + left[i], i, g.diagonal[left[i]]
        end += 1
        for at in range(node.start, node.start + node.length):
            columns[end], values[end] = g.slots[g.columns[at]], g.values[at]
            end += columns[end] != ELIMINATED
        starts[i + 1] = end
