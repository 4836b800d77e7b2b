/* Reports faults to the run's status word, which base/fault.h describes. Each work-item gathers its own in
 * `uint watch[2]`: what it has narrowed to halves, and a fault that it has raised. */
#define fault_of(watch) (watch[1] ? watch[1] : has_overflowed(watch[0]) ? FAULT_OVERFLOW : 0)
