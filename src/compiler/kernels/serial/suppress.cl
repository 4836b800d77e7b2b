/* Greedy suppression. All work-items walk a row's candidates together. At each one that is still standing,
 * they share out the later ones and strike those that conflict with it, so only what is kept costs a barrier.
 */
FUNCTION void NAME(tile)(PARAMETERS, int tile, local uchar *scratch)
{
    const int id = get_local_id(0);
    global int *is_struck = (global int *)workspace + (size_t)tile * ITEMS;

    int candidates = 0;
    for (int beyond = ITEMS; candidates < beyond;) {
        const int middle = candidates + (beyond - candidates) / 2;
        if (NAME(is_candidate)(ARGUMENTS, tile, middle))
            candidates = middle + 1;
        else
            beyond = middle;
    }
    for (int item = id; item < candidates; item += GROUP)
        is_struck[item] = 0;
    barrier(CLK_GLOBAL_MEM_FENCE);

    int next = 0;
    for (long room = NAME(limit)(ARGUMENTS, tile, 0); room > 0 && next < candidates; room--) {
        for (int later = next + 1 + id; later < candidates; later += GROUP)
            if (!is_struck[later] && NAME(conflicts)(ARGUMENTS, tile, next, later))
                is_struck[later] = 1;
        barrier(CLK_GLOBAL_MEM_FENCE);
        do
            next++;
        while (next < candidates && is_struck[next]);
    }
    for (int item = id; item < ITEMS; item += GROUP)
        NAME(finish)(ARGUMENTS, tile, item, item < next && !is_struck[item]);
}
