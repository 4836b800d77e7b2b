/* A softmax, a layer norm or an RMS norm along one axis, with the records of direct.cl. `b` multiplies the
 * result. A team takes a row in three passes: for its centre, for its factor, and to store it. */
GENERAL_KERNEL(ITEMS) norm(PRODUCT_ARGUMENTS)
{
    global const uint *words = (global const uint *)(table + table_offset);
    const uint8 counts = RECORD(0), how = RECORD(3), along = RECORD(4);
    const bool is_softmax = counts.s1, has_b = counts.s2, is_centred = counts.s4;
    const uint shift = HAS_TEAMS ? counts.s3 : 0, team = 1 << shift, id = get_local_id(0);
    const uint member = id & (team - 1), row = (uint)get_global_id(0) >> shift;
    const uint length = row < counts.s0 ? along.EXTENT : 0;
    const uint8 start = RECORD(1) + locate(words, 5, counts.s5, row), step = along << shift;
#if HAS_TEAMS
    local float shared[2][ITEMS];
#endif
    float centre = 0, factor = 0;
#pragma unroll 1
    for (int pass = !is_centred;; pass++) {
        const bool is_maximum = is_softmax && pass == 0;
        const float nothing = is_maximum ? -INFINITY : 0;
        floats part = { (FLOATS)nothing };
        FLOATS total = 0;
        for (uint at = member, terms = 0; at < length; at += LANES << shift) {
            const uint8 point = start + along * at;
            const int count = min((length - at + team - 1) >> shift, (uint)LANES);
            floats x = { gather(TENSOR(float, 0), point.s0, step.s0, count) - centre };
            if (is_softmax && pass > 0)
                x.all = exp(x.all);
            if (pass == 2) {
                x.all *= factor;
                FINISH(has_b ? x.all * gather(TENSOR(float, 2), point.s4, step.s4, count) : x.all, point,
                       step, count);
                continue;
            }
#pragma unroll
            EACH_LANE x.at[lane] = lane < count ? x.at[lane] : nothing;
            part.all = is_maximum ? larger(x.all, part.all)
                                  : part.all + (pass && !is_softmax ? x.all * x.all : x.all);
            if (++terms % TERMS_IN_A_BLOCK == 0 && !is_maximum)
                total = carried(total, &part.all);
        }
        if (pass == 2)
            return;
        /* A maximum may drop a NaN, as the sum of the powers has it too. */
        part.all += total;
        float own = nothing;
#pragma unroll
        EACH_LANE own = is_maximum ? fmax(own, part.at[lane]) : own + part.at[lane];
#if HAS_TEAMS
        shared[pass][id] = own;
        barrier(CLK_LOCAL_MEM_FENCE);
        own = nothing;
        for (uint other = id - member; other < id - member + team; other++)
            own = is_maximum ? fmax(own, shared[pass][other]) : own + shared[pass][other];
#endif
        const float mean = exact_quotient(own, along.EXTENT);
        if (pass == 0)
            centre = is_softmax ? own : mean;
        else
            factor = exact_quotient(1, is_softmax ? own : sqrt(mean + as_float(counts.s6)));
    }
}
