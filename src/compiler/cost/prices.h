/* The events that the cost model counts, and the price of each. scripts/refit_costs.py rewrites the prices
 * from measurements; those here are an H100's.
 *
 * An event takes price / rate cycles of a core, where the rate is the architecture's. Its role says what else
 * can happen meanwhile. compiler/cost/model.h describes the roles and the rates. */
#ifndef TX_COMPILER_COST_PRICES_H
#define TX_COMPILER_COST_PRICES_H

/* clang-format off */
#define TX_EVENTS(X) /* name, role, rate, price */ \
    /* Products by matrix instructions. */ \
    X(MATRIX_PRODUCT, ARITHMETIC, MATRIX, 1) /* a multiply-add */ \
    X(STALLED_PRODUCT, SERIAL, MATRIX, 0.27) /* more for one of warps whose copies are a single step ahead */ \
    X(FRAGMENT_BYTE, LOCAL, LOCAL, 1) /* read by an instruction */ \
    X(COPIED_BYTE, LOCAL, LOCAL, 1.1) /* written by an asynchronous copy */ \
    X(KEPT_BYTE, LOCAL, LOCAL, 0.75) /* and kept in the nearest cache too */ \
    X(BULK_BYTE, LOCAL, LOCAL, 0.1) /* written by a bulk copy */ \
    X(CACHED_BYTE, GLOBAL, CACHE, 1) \
    X(WINDOW_BYTE, GLOBAL, CACHE, 0.6) /* that the taps of a window read again */ \
    X(GATHERED_ROW, SERIAL, CYCLE, 1.8) /* 64 elements, read one by one */ \
    X(COMPUTED_ROW, SERIAL, CYCLE, 4) \
    X(MATRIX_STEP, STEP_WAIT, CYCLE, 84) \
    X(COPY, STEP_WAIT, CYCLE, 7.2) /* that one work-item starts */ \
    X(FRAGMENT_LOAD, STEP_WAIT, CYCLE, 9.7) \
    X(DRAIN, STEP_WAIT, CYCLE, 80) /* a step whose products must end before the next */ \
    X(UNCOPIED_STEP, STEP_WAIT, CYCLE, 210) \
    X(COPY_LATENCY, LATENCY, CYCLE, 1090) \
    X(MATRIX_RESULT, EPILOGUE, CYCLE, 0.16) \
    X(REQUANTIZED_RESULT, EPILOGUE, LANE, 5) /* more for one of bytes */ \
    X(MATRIX_TILE, WAIT, CYCLE, 760) \
    X(FOLLOWING_TILE, WAIT, CYCLE, 440) /* fetched during the epilogue of the one before */ \
    X(SLICE_JOIN, WAIT, CYCLE, 510) \
    X(SLICE_BYTE, WAIT, CYCLE, 0.013889) \
    X(SPLIT_JOIN, WAIT, CYCLE, 1900) \
    X(SPLIT_BYTE, WAIT, CYCLE, 0.016129) \
    X(SPLIT_ROW, LOCAL, LANE, 260) /* 32 floats, scaled and split into halves */ \
    X(LOCKSTEP_ROW, SERIAL, LANE, 200) /* more for one that no other warpgroup's products hide */ \
    X(TURN_SUM, SERIAL, LANE, 0.6) /* added to the others outside the tensor cores */ \
    X(TURN, STEP_WAIT, CYCLE, 100) \
    /* The same with specialised warps. */ \
    X(PIPELINED_PRODUCT, ARITHMETIC, MATRIX, 1) \
    X(PIPELINED_BYTE, GLOBAL, CACHE, 0.8) \
    X(OVERLAPPED_RESULT, LOCAL, CYCLE, 0.16) /* finished during the other consumer's sums */ \
    X(PIPELINED_STEP, STEP_WAIT, CYCLE, 100) \
    X(PIPELINED_RESULT, EPILOGUE, CYCLE, 0.14) \
    X(PIPELINE_START, WAIT, CYCLE, 4000) \
    /* Products of floats, through tiles in local memory. */ \
    X(TILED_PRODUCT, SERIAL, LANE, 0.6) \
    X(TILED_READ, SERIAL, LOCAL, 8) /* a chunk of four floats */ \
    X(STAGED_CHUNK, SERIAL, LANE, 50) /* brought into local memory */ \
    X(TILED_STEP, STEP_WAIT, CYCLE, 300) \
    X(TILED_RESULT, EPILOGUE, LANE, 24) /* of one slice */ \
    X(TILED_START, WAIT, CYCLE, 1500) \
    /* Attention. */ \
    X(ATTENTION_PRODUCT, ARITHMETIC, MATRIX, 1.6) \
    X(SPLIT_KEY, SERIAL, LANE, 40) /* one float of a key or a value */ \
    X(SCORE, ARITHMETIC, LANE, 12) \
    X(STAGGERED_SCORE, ARITHMETIC, LANE, 5) \
    X(RESCALING, ARITHMETIC, LANE, 60) /* by one work-item, after a tile of keys */ \
    X(KEY_BYTE, LOCAL, LOCAL, 2.67) \
    X(KEY_STEP, STEP_WAIT, CYCLE, 150) \
    X(AWAITED_KEY_BYTE, STEP_WAIT, LOCAL, 1.5) \
    X(UNBUFFERED_STEP, STEP_WAIT, CYCLE, 600) \
    X(JOINED_CHUNK, EPILOGUE, CYCLE, 0.25) \
    X(ATTENTION_START, WAIT, CYCLE, 1500) \
    X(ROW_CHUNK, SERIAL, LANE, 50) /* of a key and its value, for one query */ \
    X(ROW_STEP, STEP_WAIT, CYCLE, 1000) \
    X(ROW_TEAM, WAIT, CYCLE, 20) \
    /* A few rows times large weights. */ \
    X(MATVEC_OPERATION, ARITHMETIC, LANE, 1) \
    X(DATA_LINE, LOCAL, CYCLE, 1) \
    X(WEIGHT_BYTE, GLOBAL, MEMORY, 1) \
    X(WEIGHT_STEP, STEP_WAIT, CYCLE, 900) \
    X(OVERLAPPED_WEIGHT_STEP, STEP_WAIT, CYCLE, 200) \
    X(PARTIAL_JOIN, WAIT, CYCLE, 100) \
    X(PARTIAL_SUM, WAIT, CYCLE, 8) \
    /* Recurrences with resident weights. */ \
    X(RECURRENT_PRODUCT, SERIAL, LANE, 1.5) \
    X(RECURRENT_SLICE, STEP_WAIT, CYCLE, 10) /* whose sums an update adds */ \
    X(RECURRENT_UPDATE, STEP_WAIT, CYCLE, 600) \
    X(EXCHANGE, STEP_WAIT, CYCLE, 1500) /* of states between groups */ \
    X(EXCHANGED_STATE, STEP_WAIT, CYCLE, 0.3) \
    /* Loop nests. */ \
    X(NEST_POINT, SERIAL, LANE, 2.574) \
    X(NEST_ELEMENT, SERIAL, LANE, 1.782) /* loaded */ \
    X(NEST_LINE, SERIAL, CYCLE, 0.6435) /* a cache line that a sub-group touches */ \
    X(NEST_START, WAIT, CYCLE, 1029.6) \
    X(NEST_ROUND, WAIT, CYCLE, 237.6) /* of loads that are in flight together */ \
    X(SHUFFLE, WAIT, CYCLE, 12.87) \
    X(MEETING, WAIT, CYCLE, 67.32) /* of a team, in local memory */ \
    X(MET_VALUE, WAIT, CYCLE, 5.94) \
    /* Loop nests in regions, on phones. These prices are nominal. */ \
    X(BLOCK_POINT, SERIAL, LANE, 1) \
    X(BLOCK_LOAD, SERIAL, LANE, 3) \
    X(BLOCK_ELEMENT, SERIAL, LANE, 0.25) /* of a product's operand */ \
    X(BLOCK_START, EPILOGUE, LANE, 40) \
    X(BLOCK_RESULT, EPILOGUE, LANE, 8) \
    X(BLOCK_MET_VALUE, EPILOGUE, LANE, 2) \
    /* Work that has no schedule yet. */ \
    X(OPERATION, SERIAL, LANE, 1.1151) /* a multiply-add is two */ \
    X(MATRIX_OPERATION, SERIAL, MATRIX, 1.0036) \
    X(BYTE, SERIAL, MEMORY, 1.1326) \
    X(PREFETCHED_BYTE, SERIAL, CACHE, 1.285) \
    X(TRANSFORMED_BYTE, SERIAL, MEMORY, 1.8) /* of the tensors of Winograd's algorithm */ \
    X(SUM_TERM, WAIT, CYCLE, 12) /* of one sum, whose terms come one after another */ \
    X(NODE, WAIT, CYCLE, 99)
/* clang-format on */

#endif
