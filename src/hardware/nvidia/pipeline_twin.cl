/* The helpers of pipeline.cl in standard OpenCL C, where no work-item can wait for another but at a barrier.
 * So there is no producer, and consumers fill each buffer as they come to it. */
#define PRODUCER_ITEMS 0
#define take_registers(count)
#define own_warpgroup() (1 + (int)LOCAL_ID / 128)
#define open_counted_signals(signals, count, arrivals)
#define arrive_if(signal, arrives)
#define arrive_as_warp(signal)
#define arrive_after_copies(signal)
#define meet_warp() barrier(CLK_LOCAL_MEM_FENCE)
#define copy_bulk_kept copy_bulk
